#include <bit>
#include <cstring>
#include <string_view>

#include "onnxc/cpu/lookup.h"
#include "onnxc/key_order.h"

namespace onnxc::cpu {
namespace {

std::string_view bytes_of(const String& key) { return view_of(key); }

template <class Number>
std::string_view bytes_of(const Number& key) {
  return {reinterpret_cast<const char*>(&key), sizeof key};
}

uint32_t hash_of(std::string_view bytes, uint32_t hash) {
  for (size_t start = 0; start < bytes.size(); start += 4) {
    const std::string_view block = bytes.substr(start, 4);
    uint32_t word = 0;
    std::memcpy(&word, block.data(), block.size());
    hash ^= std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
    if (block.size() == 4) hash = std::rotl(hash, 13) * 5 + 0xe6546b64;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

}  // namespace

template <class T>
void murmur_hash(Context&, const HashParameters<T>& p) {
  for (int64_t k = 0; k < p.count; ++k) {
    p.hashes[k] = hash_of(bytes_of(p.x[k]), static_cast<uint32_t>(p.seed));
  }
}

template void murmur_hash(Context&, const HashParameters<uint32_t>&);
template void murmur_hash(Context&, const HashParameters<uint64_t>&);
template void murmur_hash(Context&, const HashParameters<String>&);

}  // namespace onnxc::cpu
