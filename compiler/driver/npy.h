#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/constant.h"

// NumPy's .npy format.
namespace onnxc::driver {

// Accepts either byte order, C or Fortran order, and byte or Unicode strings.
ir::Constant parse_npy(std::string_view contents);

// Types that NumPy lacks are widened, without loss, to float32, int8 or uint8.
std::string to_npy(const ir::Constant& tensor);

}  // namespace onnxc::driver
