// Counts a program's allocations. For one of its source files only.
#pragma once

#include <atomic>
#include <cstddef>

inline std::atomic<long> allocations = 0;

// The C library calls these in place of its own, also for operator new.
// NOLINTBEGIN(bugprone-reserved-identifier, misc-definitions-in-headers)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier, misc-definitions-in-headers)
