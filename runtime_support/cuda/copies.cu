// Context::copy_all(). A call of the driver costs 2 us for each copy, so a kernel makes many.

#include <algorithm>

#include "onnxc/cuda/threads.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kThreads = 256;
// A kernel starts sooner with few arguments.
constexpr size_t kFewCopies = 8;

template <size_t kCapacity>
struct Copies {
  Copy at[kCapacity];
};

template <class Word>
__device__ void copy_words(const Copy& copy) {
  for_each_thread(static_cast<int64_t>(copy.bytes / sizeof(Word)), [&](int64_t k) {
    static_cast<Word*>(copy.to)[k] = static_cast<const Word*>(copy.from)[k];
  });
}

// Each row of the grid makes one copy.
template <size_t kCapacity>
__global__ __launch_bounds__(kThreads) void copy_each(
    const __grid_constant__ Copies<kCapacity> copies) {
  await_predecessors();
  const Copy copy = copies.at[blockIdx.y];
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(copy.to) | reinterpret_cast<uintptr_t>(copy.from) | copy.bytes;
  if (bits % sizeof(uint4) == 0) return copy_words<uint4>(copy);
  if (bits % sizeof(unsigned) == 0) return copy_words<unsigned>(copy);
  copy_words<char>(copy);
}

template <size_t kCapacity>
void launch_copies(Context& device, std::span<const Copy> copies) {
  Copies<kCapacity> arguments{};
  std::ranges::copy(copies, arguments.at);
  const size_t longest = std::ranges::max(copies, {}, &Copy::bytes).bytes;
  const size_t most_blocks = size_t{32} * device.properties().multiProcessorCount / copies.size();
  const size_t blocks = std::min(longest / (kThreads * sizeof(uint4)), most_blocks) + 1;
  const dim3 grid(static_cast<unsigned>(blocks), static_cast<unsigned>(copies.size()));
  device.launch(copy_each<kCapacity>, overlapping({.grid = grid, .block = kThreads}), arguments);
}

}  // namespace

void Context::copy_all(std::span<const Copy> copies) {
  while (copies.size() > kFewCopies) {
    const size_t count = std::min(copies.size(), kCopiesPerKernel);
    launch_copies<kCopiesPerKernel>(*this, copies.first(count));
    copies = copies.subspan(count);
  }
  if (!copies.empty()) launch_copies<kFewCopies>(*this, copies);
}

}  // namespace onnxc::cuda
