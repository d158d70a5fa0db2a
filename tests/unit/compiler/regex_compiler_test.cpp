#include "compiler/frontend/regex_compiler.h"

#include <gtest/gtest.h>

#include <string>

#include "compiler/support/error.h"

namespace onnxc::frontend {
namespace {

TEST(RegexCompiler, RefusesWhatIsMalformedOrUnsupported) {
  for (const char* pattern : {"(a", "a)", "[a", "[b-a]", "*a", "a**", "a{3,2}", "a{1001}", "\\",
                              "(a)\\1", "(?=a)", "(?<!a)b", "\\p{Greek}", "\\p{L", "[[:letter:]]",
                              "\\x{110000}", "\xff", "((a{1000}){1000}){1000}"}) {
    EXPECT_THROW(compile_regex(pattern), CompileError) << pattern;
  }
  EXPECT_THROW(compile_regex(std::string(100000, '(')), CompileError);
}

}  // namespace
}  // namespace onnxc::frontend
