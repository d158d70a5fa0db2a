#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/constant.h"

namespace onnxc::driver {

// The contents of one graph input or output.
struct Data {
  enum class Kind : uint8_t { kAbsent, kTensor, kSequence };
  Kind kind = Kind::kAbsent;
  std::vector<ir::Constant> tensors;  // one, or the sequence's elements

  static Data of(ir::Constant tensor) { return {Kind::kTensor, {std::move(tensor)}}; }
};

// "float32[2,3]", "a sequence of 4 tensors" or "no value".
std::string describe(const Data& data);
std::string describe(const ir::Constant& tensor);

// Of any type but string.
double number_at(const ir::Constant& tensor, int64_t position);
std::string spell_element(const ir::Constant& tensor, int64_t position);

struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
  std::optional<double> l2;  // replaces both: a bound on a tensor's |error| / |expected|
};

// Empty when the two agree. NaN equals NaN; integers, booleans and strings must be equal.
std::string describe_mismatch(const Data& actual, const Data& expected, Tolerance tolerance);

}  // namespace onnxc::driver
