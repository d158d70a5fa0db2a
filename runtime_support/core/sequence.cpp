#include "onnxc/sequence.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <utility>

namespace onnxc {
namespace {

constexpr size_t kSmallestChunk = 4096;
// One live tensor keeps its whole chunk, so chunks that are shared stay this small.
constexpr size_t kLargestSharedChunk = size_t{16} << 20;

bool has_room(const SequencePool::Chunk* chunk, size_t bytes) {
  return chunk != nullptr && bytes <= (size_t{1} << chunk->size_class) - chunk->used;
}

bool same_sizes(const int64_t* a, const int64_t* b, int rank) {
  return std::equal(a, a + rank, b, std::equal_to<>());  // too short for memcmp
}

}  // namespace

SequencePool::~SequencePool() {
  while (owned_ != nullptr) delete std::exchange(owned_, owned_->next_owned);
}

const int64_t* SequencePool::keep_shape(const int64_t* shape, int rank) {
  for (const KeptShape& kept : std::span(recent_, std::min(shape_count_, kRecentShapes))) {
    if (kept.rank == rank && same_sizes(shape, kept.sizes, rank)) return kept.sizes;
  }
  const int64_t* const sizes = shapes_.copy_of(shape, rank);
  recent_[shape_count_++ % kRecentShapes] = {sizes, rank};
  return sizes;
}

SequencePool::Chunk* SequencePool::acquire(size_t bytes) {
  const int size_class = static_cast<int>(std::bit_width(std::max(bytes, kSmallestChunk) - 1));
  Chunk*& free = free_[size_class];
  if (free == nullptr) {
    Buffer memory;
    memory.reserve(size_t{1} << size_class, space_);
    free = owned_ = new Chunk{this, 0, size_class, 0, std::move(memory), nullptr, owned_};
  }
  free->references = 1;
  free->used = 0;
  return std::exchange(free, free->next_free);
}

void SequencePool::release(Chunk* chunk, int64_t references) {
  if (chunk == nullptr) return;
  chunk->references -= references;
  if (chunk->references != 0) return;
  chunk->next_free = std::exchange(chunk->pool->free_[chunk->size_class], chunk);
}

Sequence& Sequence::operator=(const Sequence& other) {
  if (this == &other) return *this;
  clear();
  make_room(other.size());
  for (const Element& element : other) append_shared(element);
  open_ = other.open_;
  if (open_ != nullptr) ++open_->references;
  return *this;
}

void Sequence::take(Sequence& other) {
  if (this == &other) return;
  clear();
  elements_.swap(other.elements_);
  std::swap(first_, other.first_);
  std::swap(size_, other.size_);
  std::swap(open_, other.open_);
}

void Sequence::clear() {
  for (const Element* run = begin(); run != end();) {
    const Element* next =
        std::find_if(run, end(), [&](const Element& other) { return other.chunk != run->chunk; });
    SequencePool::release(run->chunk, next - run);
    run = next;
  }
  first_ = size_ = 0;
  SequencePool::release(std::exchange(open_, nullptr));
}

void* Sequence::append(size_t element_bytes, const int64_t* shape, int rank) {
  return append_many(1, element_bytes, shape, rank);
}

void* Sequence::append_many(int64_t count, size_t element_bytes, const int64_t* shape, int rank) {
  const size_t bytes = checked_bytes(element_bytes, shape, rank);
  const size_t all_bytes = checked_bytes(bytes, {count});
  shape = keep_shape(shape, rank);
  Element* const added = make_room(count);
  if (!has_room(open_, all_bytes)) {
    // As much again as the sequence holds, so that the number of chunks grows slowly.
    const size_t held = open_ == nullptr ? 0 : bytes * size_;
    open_chunk(std::max(all_bytes, std::min(held, kLargestSharedChunk)));
  }
  char* const data = static_cast<char*>(open_->memory.data()) + open_->used;
  for (int64_t i = 0; i < count; ++i) {
    added[i] = {data + i * bytes, shape, static_cast<int64_t>(bytes), rank, open_};
  }
  open_->used += all_bytes;
  open_->references += count;
  size_ += count;
  return data;
}

void* Sequence::insert(int64_t position, size_t element_bytes, const int64_t* shape, int rank) {
  void* const data = append(element_bytes, shape, rank);
  if (position == size_ - 1) return data;
  const Element added = end()[-1];
  if (position < size_ / 2) {
    if (first_ == 0) {
      make_room(size_);
      move_to(size_);
    }
    std::shift_left(slots() + first_ - 1, slots() + first_ + position, 1);
    --first_;
  } else {
    std::shift_right(slots() + first_ + position, slots() + first_ + size_, 1);
  }
  slots()[first_ + position] = added;
  return data;
}

void Sequence::append_shared(const Element& element) {
  const Element copy = element;  // it may be one of this sequence's own, which can move
  *make_room(1) = copy;
  ++size_;
  if (copy.chunk != nullptr) ++copy.chunk->references;
}

void Sequence::append_borrowed(const void* data, size_t element_bytes, const int64_t* shape,
                               int rank) {
  const auto bytes = static_cast<int64_t>(checked_bytes(element_bytes, shape, rank));
  append_shared({data, keep_shape(shape, rank), bytes, rank, nullptr});
}

void Sequence::erase(int64_t position) {
  Element* const elements = slots() + first_;
  SequencePool::release(elements[position].chunk);
  if (position < size_ / 2) {
    std::shift_right(elements, elements + position + 1, 1);
    ++first_;
  } else {
    std::shift_left(elements + position, elements + size_, 1);
  }
  --size_;
}

void Sequence::reserve(size_t bytes) {
  if (!has_room(open_, bytes)) open_chunk(bytes);
}

Sequence::Element* Sequence::make_room(int64_t count) {
  if (first_ > 2 * size_) move_to(0);  // or a queue would creep through memory
  const int64_t used = first_ + size_;
  elements_.reserve(checked_bytes(sizeof(Element), {used + count}), kHostMemory,
                    used * sizeof(Element));
  return slots() + used;
}

// The new slots and the old do not overlap.
void Sequence::move_to(int64_t first) {
  std::copy(begin(), end(), slots() + first);
  first_ = first;
}

const int64_t* Sequence::keep_shape(const int64_t* shape, int rank) {
  if (size_ != 0) {
    const Element& last = end()[-1];
    if (last.rank == rank && same_sizes(shape, last.shape, rank)) return last.shape;
  }
  return pool_->keep_shape(shape, rank);
}

void Sequence::open_chunk(size_t bytes) {
  SequencePool::release(std::exchange(open_, nullptr));
  open_ = pool_->acquire(std::min<size_t>(bytes, 2 * kMaxBytes));
}

}  // namespace onnxc
