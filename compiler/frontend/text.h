#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/frontend/op.h"
#include "onnxc/regex_step.h"

namespace onnxc::frontend {

Tensor to_text(Tensor x);
// The numbers that the strings spell, in a type that holds every value of `type`.
Tensor from_text(Tensor strings, Type type);

// Each code point that changing to this case changes, and what it becomes, in rising order.
std::vector<std::pair<int32_t, int32_t>> case_changes(bool to_upper);

// As int32, with a row for each step.
Tensor table_of_steps(const std::vector<RegexStep>& steps);

CallBuilder string_call(const char* kernel, std::vector<Type> types = {});

}  // namespace onnxc::frontend
