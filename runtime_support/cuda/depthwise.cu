// A depthwise convolution. Each thread makes one chunk of channels of one pixel.

#include "cuda/convolve_output.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kThreads = 128;

// It takes the window in squares of kSide, whose loads are in flight together. Unless kWhole,
// chunks are ragged or unaligned. It is so short that being able to run alongside others slows it.
template <class T, int kSide, bool kWhole, bool kMayRunAlongside = true>
__global__ void __launch_bounds__(kThreads, 4)
    convolve_channels(const __grid_constant__ Product<T> p, Divisor chunks, int window_height,
                      bool is_alongside) {
  const Turn turn(kMayRunAlongside && is_alongside);
  constexpr int kCount = Chunk<T>::kCount;
  const auto item = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  const int pixel = chunks.quotient(item);
  int channel = (item - pixel * chunks.value) * kCount;
  Window window = window_of(p, pixel);
  ptx::keep(channel, window.corner, window.y, window.x);
  const auto load = [&](const T* tensor, unsigned row, bool exists) {
    const T* from = advanced(tensor + channel, row, p.columns);
    if constexpr (kWhole) {
      return Chunk<T>{ptx::load(from, exists)};
    } else {
      return Chunk<T>::gather(from, 0, exists ? p.columns - channel : 0);
    }
  };
  if (pixel < window_height * p.window_width.value)
    ptx::prefetch(p.w + pixel * p.columns + channel);
  turn.await();
  if (pixel >= p.rows) return;

  const Chunk<T> bias = load(p.bias, 0, p.bias != nullptr);
  const Chunk<T> addend = load(p.addend, pixel, p.addend != nullptr);
  float sums[kCount] = {};
  const int window_width = p.window_width.value;
#pragma unroll 1
  for (int top = 0, left = 0; top < window_height;) {
    Chunk<T> inputs[kSide * kSide];
    Chunk<T> weights[kSide * kSide];
#pragma unroll
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const unsigned row = top + tap / kSide;
      const unsigned column = left + tap % kSide;
      const unsigned dy = row * p.dilations[0];
      const unsigned dx = column * p.dilations[1];
      const bool exists = (row < static_cast<unsigned>(window_height)) &
                          (column < static_cast<unsigned>(window_width));
      inputs[tap] = load(p.x, window.corner + dy * p.size[1] + dx,
                         exists & window.reaches(dy, dx, p.size[0], p.size[1]));
      weights[tap] = load(p.w, row * window_width + column, exists);
    }
#pragma unroll
    for (int n = 0; n < kSide * kSide * kCount; ++n) {
      sums[n % kCount] += inputs[n / kCount][n % kCount] * weights[n / kCount][n % kCount];
    }
    left = left + kSide < window_width ? left + kSide : 0;
    top += left == 0 ? kSide : 0;
  }
  const auto result = Chunk<T>::finished(p, sums, bias, addend);
  T* const to = p.y + int64_t{pixel} * p.columns + channel;
  kWhole ? result.store(to) : result.scatter(to, p.columns - channel);
}

}  // namespace

template <class T>
void convolve_depthwise(Context& device, const Convolution<T>& c) {
  const Product<T> p = describe(device, c);
  const int64_t chunks = ceil_div(p.columns, Chunk<T>::kCount);
  if (chunks == 0) return;
  const bool whole = p.whole_chunks && is_aligned(p.x, kChunkBytes) && is_aligned(p.w, kChunkBytes);
  const LaunchShape shape{.grid = dim3(ceil_div(checked_int(p.rows * chunks), kThreads)),
                          .block = dim3(kThreads)};
  const auto kernel = !whole                           ? convolve_channels<T, 1, false>
                      : device.starts_alongside(shape) ? convolve_channels<T, 3, true>
                                                       : convolve_channels<T, 3, true, false>;
  device.launch_in_turn(kernel, shape, p, Divisor(static_cast<int>(chunks)),
                        checked_int(c.window[0]));
}

template void convolve_depthwise(Context&, const Convolution<float>&);
template void convolve_depthwise(Context&, const Convolution<Float16>&);
template void convolve_depthwise(Context&, const Convolution<BFloat16>&);

}  // namespace onnxc::cuda
