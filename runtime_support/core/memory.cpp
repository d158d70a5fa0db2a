#include "onnxc/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "core/shape_text.h"
#include "onnxc/fail.h"

namespace onnxc {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void* allocate_on_host(size_t bytes) {
  if (bytes < kHugePage) return std::aligned_alloc(kAlignment, round_up(bytes, kAlignment));
  // Huge pages spare large tensors most of their page faults and TLB misses.
  void* data = std::aligned_alloc(kHugePage, round_up(bytes, kHugePage));
  if (data != nullptr) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return data;
}

}  // namespace

const MemorySpace kHostMemory = {allocate_on_host, std::free, false};

void reject_size(const int64_t* shape, size_t rank) {
  const bool negative = std::any_of(shape, shape + rank, [](int64_t size) { return size < 0; });
  if (!negative && std::count(shape, shape + rank, 0) != 0) return;
  fail_with(negative ? ONNXC_RUN_FAILED : ONNXC_OUT_OF_MEMORY, "a tensor of shape %s %s",
            shape_text(shape, rank).c_str(), negative ? "has a negative size" : "is too large");
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(limit_, other.limit_);
  std::swap(space_, other.space_);
}

void Buffer::grow(size_t bytes, const MemorySpace& space, size_t kept_bytes) {
  // Half as much again, so that steadily growing sizes cost amortised constant time.
  size_t capacity = std::max({bytes, limit_ + limit_ / 2, kAlignment});
  if (kept_bytes == 0) Buffer().swap(*this);  // frees the old memory first
  void* data = bytes <= kMaxBytes ? space.allocate(capacity) : nullptr;
  if (data == nullptr && bytes < capacity) {
    capacity = std::max(bytes, kAlignment);
    data = space.allocate(capacity);
  }
  if (data == nullptr) {
    fail_with(ONNXC_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes on the %s", bytes,
              space.on_device ? "device" : "host");
  }
  if (kept_bytes != 0) {
    std::memcpy(data, data_, kept_bytes);
    space_->release(data_);
  }
  data_ = data;
  limit_ = capacity + 1;
  space_ = &space;
}

// Its bytes follow it.
struct Arena::Block {
  Block* next;
  size_t capacity;
};

Arena::~Arena() {
  while (first_ != nullptr) operator delete(std::exchange(first_, first_->next));
}

void* Arena::allocate(size_t bytes) {
  constexpr size_t kFirstCapacity = 1024;
  if (bytes > kMaxBytes) throw std::bad_alloc();
  bytes = round_up(bytes, sizeof(int64_t));
  while (current_ == nullptr || bytes > current_->capacity - used_) {
    Block*& next = current_ == nullptr ? first_ : current_->next;
    if (next == nullptr) {
      const size_t capacity =
          std::max(bytes, current_ == nullptr ? kFirstCapacity : 2 * current_->capacity);
      next = new (operator new(sizeof(Block) + capacity)) Block{nullptr, capacity};
    }
    current_ = next;
    used_ = 0;
  }
  return reinterpret_cast<char*>(current_ + 1) + std::exchange(used_, used_ + bytes);
}

void Arena::swap(Arena& other) noexcept {
  std::swap(first_, other.first_);
  std::swap(current_, other.current_);
  std::swap(used_, other.used_);
}

}  // namespace onnxc
