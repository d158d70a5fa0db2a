#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace onnxc::utf8 {

inline constexpr int32_t kLastCodePoint = 0x10FFFF;

// Removes the first code point of `text`, which is not empty. If there is no valid one, removes a
// byte and returns -1.
inline int32_t take(std::string_view& text) {
  constexpr int32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead;
  if (length == 1 || length > 4 || length - 1 > text.size()) return -1;
  int32_t point = lead & (0x7F >> length);
  for (const char byte : text.substr(0, length - 1)) {
    if ((byte & 0xC0) != 0x80) return -1;
    point = point << 6 | (byte & 0x3F);
  }
  if (point < kLeast[length] || point > kLastCodePoint) return -1;
  text.remove_prefix(length - 1);
  return point;
}

// Returns the end of what it wrote.
inline char* put(char* out, int32_t point) {
  const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *out++ = static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | point >> (6 * more));
  for (int k = more - 1; k >= 0; --k) *out++ = static_cast<char>(0x80 | (point >> (6 * k) & 0x3F));
  return out;
}

}  // namespace onnxc::utf8
