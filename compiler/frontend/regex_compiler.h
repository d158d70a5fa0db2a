#pragma once

#include <string_view>
#include <vector>

#include "onnxc/regex_step.h"

namespace onnxc::frontend {

// An automaton for a pattern in RE2's syntax, which matches when it runs past its last step.
// Refuses what RE2 does, and also Unicode scripts (\p{Greek}) and single bytes (\C).
std::vector<RegexStep> compile_regex(std::string_view pattern);

}  // namespace onnxc::frontend
