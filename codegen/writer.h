#pragma once

#include <string>
#include <string_view>

#include "compiler/support/error.h"

namespace onnxc::codegen {

// Indented source text whose braces balance by construction.
class Writer {
 public:
  // Writes its closing line when it is destroyed.
  class Scope {
   public:
    Scope(Writer& writer, std::string closing) : writer_(writer), closing_(std::move(closing)) {
      ++writer_.depth_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      --writer_.depth_;
      writer_.write(closing_);
    }

   private:
    Writer& writer_;
    std::string closing_;
  };

  // Indents each line of `lines`, and ends the last.
  void write(std::string_view lines);

  template <class... Arguments>
  void line(Pattern<Arguments...> pattern, const Arguments&... arguments) {
    write(text<Arguments...>(pattern, arguments...));
  }

  // Writes "head {".
  [[nodiscard]] Scope open(const std::string& head, std::string closing = "}") {
    write(head.empty() ? "{" : head + " {");
    return {*this, std::move(closing)};
  }

  const std::string& str() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

// Any bytes as a C++ string literal in plain ASCII.
std::string string_literal(std::string_view bytes);

// Any bytes as the rest of a // comment line.
std::string comment_text(std::string_view bytes);

}  // namespace onnxc::codegen
