#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace onnxc {

using Extents = std::initializer_list<int64_t>;

inline constexpr size_t kAlignment = 64;
// No tensor is larger, which keeps index arithmetic from overflowing.
inline constexpr uint64_t kMaxBytes = (uint64_t{1} << 48) - 1;

// Returns only when a zero among the extents makes up for the others.
void reject_size(const int64_t* shape, size_t rank);

// Fails the run when an extent is negative or the tensor is too large.
inline size_t checked_bytes(size_t element_bytes, const int64_t* shape, size_t rank) {
  uint64_t bytes = element_bytes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto extent = static_cast<uint64_t>(shape[axis]);
    if (__builtin_mul_overflow(bytes, extent, &bytes) || (bytes | extent) > kMaxBytes)
        [[unlikely]] {
      reject_size(shape, rank);
      return 0;
    }
  }
  return bytes;
}

inline size_t checked_bytes(size_t element_bytes, Extents shape) {
  return checked_bytes(element_bytes, shape.begin(), shape.size());
}

// A kind of memory. Each is a static object, because outputs can outlive their model.
struct MemorySpace {
  void* (*allocate)(size_t bytes);  // aligned to kAlignment, or null when there is no room
  void (*release)(void* data);
  bool on_device;
};

extern const MemorySpace kHostMemory;

// Memory that grows on demand and never shrinks.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() {
    if (data_ != nullptr) space_->release(data_);
  }

  // Never null. Growing keeps only the first `kept_bytes`, which must be 0 on a device.
  void* reserve(size_t bytes, const MemorySpace& space = kHostMemory, size_t kept_bytes = 0) {
    if (bytes >= limit_ || &space != space_) [[unlikely]] {
      grow(bytes, space, kept_bytes);
    }
    return data_;
  }

  // As reserve(). Under AddressSanitizer, the room beyond `bytes` is then out of bounds.
  void* reserve_exactly(size_t bytes) {
    char* const data = static_cast<char*>(reserve(bytes));
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(data, bytes);
    __asan_poison_memory_region(data + bytes, limit_ - 1 - bytes);
#endif
    return data;
  }

  void* data() const { return data_; }
  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_) < limit_;
  }
  void swap(Buffer& other) noexcept;

 private:
  void grow(size_t bytes, const MemorySpace& space, size_t kept_bytes);

  void* data_ = nullptr;
  size_t limit_ = 0;  // one more than the capacity, so that even 0 bytes have an address
  const MemorySpace* space_ = nullptr;
};

// Host memory handed out in pieces and taken back all at once.
class Arena {
 public:
  Arena() = default;
  Arena(Arena&& other) noexcept { swap(other); }
  Arena& operator=(Arena&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Arena();

  // Aligned for an int64_t or a pointer, and never null.
  void* allocate(size_t bytes);
  template <class T>
  T* copy_of(const T* items, size_t count) {
    T* copy = static_cast<T*>(allocate(count * sizeof(T)));
    for (size_t i = 0; i < count; ++i) copy[i] = items[i];
    return copy;
  }

  // Keeps the memory for the next pieces.
  void reset() {
    current_ = first_;
    used_ = 0;
  }
  void swap(Arena& other) noexcept;

 private:
  struct Block;

  Block* first_ = nullptr;
  Block* current_ = nullptr;
  size_t used_ = 0;  // of the current block
};

}  // namespace onnxc
