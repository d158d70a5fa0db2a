#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace onnxc::cuda {

// *address = update(*address) as one step, for an element of any type. One narrower than a word is
// swapped as part of the word around it.
template <class T, class Update>
__device__ void update_atomically(T* address, const Update& update) {
  using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
  const uintptr_t skipped = reinterpret_cast<uintptr_t>(address) % sizeof(Word);
  Word* const word = reinterpret_cast<Word*>(reinterpret_cast<uintptr_t>(address) - skipped);
  const unsigned shift = 8 * skipped;
  const Word mask = ~Word{0} >> (8 * (sizeof(Word) - sizeof(T))) << shift;
  Word seen = *static_cast<volatile Word*>(word);
  while (true) {
    Word bits = (seen & mask) >> shift;
    T element;
    memcpy(&element, &bits, sizeof(T));
    element = update(element);
    memcpy(&bits, &element, sizeof(T));
    const Word wanted = (seen & ~mask) | (bits << shift);
    if (wanted == seen) return;
    const Word found = atomicCAS(word, seen, wanted);
    if (found == seen) return;
    seen = found;
  }
}

// For the types that the GPU adds by itself: floats and integers of 4 or 8 bytes.
template <class T>
__device__ void add_atomically(T* address, std::type_identity_t<T> addend) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    atomicAdd(reinterpret_cast<unsigned long long*>(address), addend);
  } else {
    atomicAdd(address, addend);
  }
}

}  // namespace onnxc::cuda
