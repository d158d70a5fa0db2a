#include "onnxc/sequence_groups.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace onnxc::sequence_kernels {
namespace {

bool have_one_shape(const Sequence::Element& a, const Sequence::Element& b) {
  return a.rank == b.rank && (a.shape == b.shape || std::equal(a.shape, a.shape + a.rank, b.shape));
}

uint64_t hash_of_shape(const Sequence::Element& element) {
  uint64_t hash = 0;
  for (const int64_t size : std::span(element.shape, element.rank)) {
    hash = (hash + size) * 0x9E3779B97F4A7C15;
  }
  return hash >> 32;
}

}  // namespace

int64_t* find_grouped_positions(Context& host, const Sequence& key) {
  const auto length = static_cast<size_t>(key.size());
  const size_t slots = std::bit_ceil(2 * length);
  auto* const positions =
      static_cast<int64_t*>(host.workspace((2 * length + slots) * sizeof(int64_t)));
  // A group goes by its first element, which a hash table of shapes finds.
  int64_t* const counts = positions + length;
  int64_t* const firsts = counts + length;
  std::fill_n(counts, length, 0);
  std::fill_n(firsts, slots, -1);
  for (int64_t k = 0; k < key.size(); ++k) {
    size_t slot = hash_of_shape(key[k]) & (slots - 1);
    while (firsts[slot] >= 0 && !have_one_shape(key[firsts[slot]], key[k])) {
      slot = (slot + 1) & (slots - 1);
    }
    if (firsts[slot] < 0) firsts[slot] = k;
    ++counts[positions[k] = firsts[slot]];
  }
  int64_t start = 0;
  for (int64_t& count : std::span(counts, length)) start += std::exchange(count, start);
  for (int64_t& position : std::span(positions, length)) position = counts[position]++;
  return positions;
}

int64_t find_alike_count(const AlikeParameters& p) {
  const Sequence::Element* first = p.sequence->begin() + p.start;
  const auto is_alike = [&](const Sequence::Element& x) { return have_one_shape(*first, x); };
  const int64_t most = std::clamp<int64_t>(p.most_bytes / (first->bytes + 1), 1, p.most);
  return std::find_if_not(first, first + most, is_alike) - first;
}

}  // namespace onnxc::sequence_kernels
