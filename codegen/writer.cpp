#include "codegen/writer.h"

#include <algorithm>

namespace onnxc::codegen {
namespace {

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

}  // namespace

void Writer::write(std::string_view lines) {
  do {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (!line.empty()) text_.append(2 * depth_, ' ').append(line);
    text_ += '\n';
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
  } while (!lines.empty());
}

std::string string_literal(std::string_view bytes) {
  std::string literal = "\"";
  for (const char c : bytes) {
    // '?' could start a trigraph, which compilers warn of.
    if (c == '"' || c == '\\' || c == '?') literal += '\\';
    literal += is_printable(c) ? std::string(1, c) : text("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

std::string comment_text(std::string_view bytes) {
  std::string comment(bytes);
  // A backslash, or the trigraph for one, would join the next line to the comment.
  std::ranges::replace_if(
      comment, [](char c) { return !is_printable(c) || c == '\\' || c == '?'; }, '_');
  return comment;
}

}  // namespace onnxc::codegen
