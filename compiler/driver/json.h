#pragma once

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include <string>

#include "compiler/driver/terminal.h"

namespace onnxc::driver {

// A model's names may be any bytes, and JSON's may not.
inline llvm::json::Value json_text(const std::string& bytes) {
  return llvm::json::isUTF8(bytes) ? bytes : llvm::json::fixUTF8(bytes);
}

inline void print_json(const llvm::json::Value& value) {
  print_line("{}", llvm::formatv("{0:2}", value).str());
}

}  // namespace onnxc::driver
