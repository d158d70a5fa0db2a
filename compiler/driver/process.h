#pragma once

#include <string>
#include <vector>

#include "compiler/support/error.h"

namespace onnxc::driver {

using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// A program ran and failed. The text holds what it printed.
class ProgramFailed : public CompileError {
 public:
  using CompileError::CompileError;
};

// Runs command[0], which may be a name on PATH, in `folder`, and returns what it printed.
std::string run_program(const Words& command, const std::string& folder = ".");

// The variable's value, or else `fallback`, split at spaces that are not quoted.
Words words_from_environment(const char* variable, const char* fallback = "");

}  // namespace onnxc::driver
