#include "wav.h"

#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>

namespace {

uint32_t little_endian(std::string_view bytes, size_t start, size_t size) {
  uint32_t value = 0;
  while (size-- > 0) value = value << 8 | static_cast<uint8_t>(bytes[start + size]);
  return value;
}

// Empty when there is none.
std::string_view find_chunk(std::string_view file, std::string_view id) {
  for (size_t start = 12; start + 8 <= file.size();) {
    const size_t size = little_endian(file, start + 4, 4);
    if (file.substr(start, 4) == id) return file.substr(start + 8, size);
    start += 8 + size + size % 2;
  }
  return {};
}

}  // namespace

Audio read_wav(const char* path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error(std::string("cannot read ") + path);
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  const std::string_view format = find_chunk(file, "fmt ");
  if (!file.starts_with("RIFF") || format.size() < 16 || little_endian(format, 0, 2) != 1 ||
      little_endian(format, 2, 2) == 0 || little_endian(format, 14, 2) != 16) {
    throw std::runtime_error(std::string(path) + " is not a 16-bit PCM WAV file");
  }
  const size_t frame_bytes = 2 * little_endian(format, 2, 2);
  const std::string_view data = find_chunk(file, "data");
  Audio audio;
  audio.rate = little_endian(format, 4, 4);
  for (size_t start = 0; start + frame_bytes <= data.size(); start += frame_bytes) {
    audio.samples.push_back(static_cast<int16_t>(little_endian(data, start, 2)) / 32768.0f);
  }
  return audio;
}
