// A depthwise convolution. Each thread makes one chunk of channels, of one pixel or of a short
// strip.

#include "cuda/convolve_ending.cuh"
#include "cuda/convolve_tiles.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kStrip = 4;

// A thread's channels in each of the operands.
template <class T, bool kWhole>
class Channels {
 public:
  static constexpr bool kIsByte = std::is_same_v<T, uint8_t>;
  static constexpr int kCount = Columns<T>::kCount;
  using Sum = typename Columns<T>::Sum;
  using Elements = typename Columns<T>::Elements;
  using Weight = std::conditional_t<kIsByte, int32_t, T>;

  // Each place, which is a pixel or a strip, has `chunks` threads.
  __device__ Channels(const Product<T>& product, Divisor chunks) : p_(product) {
    const auto item = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
    place_ = chunks.quotient(item);
    first_ = (item - place_ * chunks.value) * kCount;
    ptx::keep(first_);
    Columns<T>::prepare(p_);
  }

  __device__ int place() const { return place_; }

  __device__ void prefetch_weights(int taps) const {
    if (place_ < taps) ptx::prefetch(weights_at(place_));
  }

  __device__ void load_terms() {
    terms_ = Columns<T>::template load<kWhole>(p_, first_, count(true));
  }

  __device__ Elements load_input(unsigned pixel, bool exists) const {
    return Elements::template load<kWhole>(advanced(p_.x + first_, pixel, p_.columns), 0,
                                           count(exists));
  }
  __device__ Chunk<Weight> load_weights(unsigned tap, bool exists) const {
    return Chunk<Weight>::template load<kWhole>(weights_at(tap), 0, count(exists));
  }
  __device__ Elements load_addend(int pixel, bool exists) const {
    return Elements::template load<kWhole>(p_.addend, offset_of(pixel), count(exists));
  }

  // Padding, which is not `inside`, has been loaded as zeros.
  __device__ Sum factor(const Elements& x, int k, bool inside) const {
    if constexpr (kIsByte) {
      const FourBytes bytes{inside ? x.bits : terms_.x_zero.bits * 0x01010101};
      return bytes.as_unsigned(k, p_.steps.x_is_signed);
    } else {
      return x[k];
    }
  }

  __device__ void finish(Sum* sums, const Elements& addend, int pixel, bool exists) const {
    terms_.template finish<kWhole>(p_, sums, addend, offset_of(pixel), count(exists));
  }

 private:
  __device__ int count(bool exists) const {
    return kWhole || !exists ? exists : p_.columns - first_;
  }
  __device__ int64_t offset_of(int pixel) const { return int64_t{pixel} * p_.columns + first_; }
  __device__ const Weight* weights_at(unsigned tap) const {
    return advanced(reinterpret_cast<const Weight*>(p_.w) + first_, tap, p_.columns);
  }

  const Product<T>& p_;
  int place_;
  int first_;
  Columns<T> terms_;
};

// It takes the window in squares of kSide, whose loads are in flight together. Unless kWhole,
// chunks are ragged or unaligned. It is so short that being able to run alongside others slows it.
template <class T, int kSide, bool kWhole, bool kMayRunAlongside = true>
__global__ void __launch_bounds__(kThreads, 4)
    convolve_channels(const __grid_constant__ Product<T> p, Divisor chunks, int window_height,
                      bool is_alongside) {
  using Own = Channels<T, kWhole>;
  const Turn turn(kMayRunAlongside && is_alongside);
  Own channels(p, chunks);
  const int pixel = channels.place();
  const int window_width = p.window_width.value;
  Window window = window_of(p, pixel);
  ptx::keep(window.corner, window.y, window.x);
  channels.prefetch_weights(window_height * window_width);
  turn.await();
  if (pixel >= p.rows) return;

  channels.load_terms();
  const auto addend = channels.load_addend(pixel, true);
  typename Own::Sum sums[Own::kCount] = {};
#pragma unroll 1
  for (int top = 0, left = 0; top < window_height;) {
    typename Own::Elements inputs[kSide * kSide];
    Chunk<typename Own::Weight> weights[kSide * kSide];
    bool inside[kSide * kSide];
#pragma unroll
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const unsigned row = top + tap / kSide;
      const unsigned column = left + tap % kSide;
      const unsigned dy = row * p.dilations[0];
      const unsigned dx = column * p.dilations[1];
      const bool exists = (row < static_cast<unsigned>(window_height)) &
                          (column < static_cast<unsigned>(window_width));
      inside[tap] = exists & window.reaches(dy, dx, p.size[0], p.size[1]);
      inputs[tap] = channels.load_input(window.corner + dy * p.size[1] + dx, inside[tap]);
      weights[tap] = channels.load_weights(row * window_width + column, exists);
    }
#pragma unroll
    for (int n = 0; n < kSide * kSide * Own::kCount; ++n) {
      const int tap = n / Own::kCount;
      const int k = n % Own::kCount;
      sums[k] += channels.factor(inputs[tap], k, inside[tap]) * weights[tap][k];
    }
    left = left + kSide < window_width ? left + kSide : 0;
    top += left == 0 ? kSide : 0;
  }
  channels.finish(sums, addend, pixel, true);
}

// With no stride or dilation along a line, its next kStrip pixels share most of their loads. It
// takes kStrip taps of the window at a time.
template <class T>
__global__ void __launch_bounds__(kThreads, 3)
    convolve_strips(const __grid_constant__ Product<T> p, Divisor chunks, int window_height,
                    Divisor strips, bool is_alongside) {
  using Own = Channels<T, true>;
  constexpr int kReach = 2 * kStrip - 1;
  const Turn turn(is_alongside);
  Own channels(p, chunks);
  const int line = strips.quotient(channels.place());
  const int start = (channels.place() - line * strips.value) * kStrip;
  const int pixel = line * p.output_size[1].value + start;
  const int window_width = p.window_width.value;
  const Window window = window_of(p, pixel);
  channels.prefetch_weights(window_height * window_width);
  turn.await();
  if (pixel >= p.rows) return;

  channels.load_terms();
  typename Own::Sum sums[kStrip][Own::kCount] = {};
#pragma unroll 1
  for (int row = 0, left = 0; row < window_height;) {
    const unsigned dy = static_cast<unsigned>(row) * p.dilations[0];
    const int taps = window_width - left;
    typename Own::Elements inputs[kReach];
    Chunk<typename Own::Weight> weights[kStrip];
    bool inside[kReach];
#pragma unroll
    for (int i = 0; i < kReach; ++i) {
      inside[i] = (i < taps + kStrip - 1) & window.reaches(dy, left + i, p.size[0], p.size[1]);
      inputs[i] = channels.load_input(window.corner + dy * p.size[1] + left + i, inside[i]);
      if (i < kStrip) weights[i] = channels.load_weights(row * window_width + left + i, i < taps);
    }
#pragma unroll
    for (int tap = 0; tap < kStrip; ++tap) {
      if (tap >= taps) break;
#pragma unroll
      for (int n = 0; n < kStrip * Own::kCount; ++n) {
        const int i = n / Own::kCount;
        const int k = n % Own::kCount;
        sums[i][k] += channels.factor(inputs[tap + i], k, inside[tap + i]) * weights[tap][k];
      }
    }
    left = taps > kStrip ? left + kStrip : 0;
    row += left == 0 ? 1 : 0;
  }
  const int count = p.output_size[1].value - start;
  typename Own::Elements addends[kStrip];
#pragma unroll
  for (int i = 0; i < kStrip; ++i) addends[i] = channels.load_addend(pixel + i, i < count);
#pragma unroll
  for (int i = 0; i < kStrip; ++i) channels.finish(sums[i], addends[i], pixel + i, i < count);
}

LaunchShape grid_of(int64_t threads) {
  return {.grid = dim3(ceil_div(checked_int(threads), kThreads)), .block = dim3(kThreads)};
}

template <class T>
void start_depthwise(Context& device, const Product<T>& p, int64_t window_height) {
  const int64_t chunks = ceil_div(p.columns, Columns<T>::kCount);
  if (chunks == 0) return;
  const auto launch = [&](auto kernel, int64_t places, const auto&... more) {
    device.launch_in_turn(kernel, grid_of(places * chunks), p, Divisor(static_cast<int>(chunks)),
                          checked_int(window_height), more...);
  };
  if (!p.whole_chunks || !start_on_chunks(p.x, p.w))
    return launch(convolve_channels<T, 1, false>, p.rows);
  const int strips = static_cast<int>(ceil_div(p.output_size[1].value, kStrip));
  const int64_t all_strips = int64_t{p.rows / p.output_size[1].value} * strips;
  // A thread's loads then take longer, which only pays once there is work for every multiprocessor.
  constexpr int64_t kBusy = 512;
  if (p.strides[1] == 1 && p.dilations[1] == 1 && p.window_width.value > 1 &&
      all_strips * chunks * p.window_width.value >=
          kBusy * device.properties().multiProcessorCount) {
    return launch(convolve_strips<T>, all_strips, Divisor(strips));
  }
  launch(device.starts_alongside(grid_of(p.rows * chunks)) ? convolve_channels<T, 3, true>
                                                           : convolve_channels<T, 3, true, false>,
         p.rows);
}

}  // namespace

template <class T>
void convolve_depthwise(Context& device, const Convolution<T>& c) {
  start_depthwise(device, describe(device, c), c.window[0]);
}

void convolve_bytes_depthwise(Context& device, const ByteConvolution& c) {
  start_depthwise(device, describe(device, c), c.window[0]);
}

template void convolve_depthwise(Context&, const Convolution<float>&);
template void convolve_depthwise(Context&, const Convolution<Float16>&);
template void convolve_depthwise(Context&, const Convolution<BFloat16>&);

}  // namespace onnxc::cuda
