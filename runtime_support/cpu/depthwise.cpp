#include "cpu/depthwise.h"

#include "cpu/blocking.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

using simd::Float;
using simd::kLanes;

// Sums for this many pixels fit in 16 registers beside a row of up to seven weights.
constexpr int kPixels = 7;

// The rows of the kernel that meet the image.
struct KernelRows {
  const float* w;
  int64_t count;
  int64_t first_line;
};

// Pixels of one line, a vector of channels at a time. With kWidth and kStride known, each input is
// loaded once for all the taps of a row. Width 0 takes any shape and any number of channels.
template <int kWidth, int kStride>
class PixelRun {
 public:
  static HWY_NOINLINE void run(const DepthwiseFilter& filter, const Lines& lines,
                               const KernelRows& rows, int64_t begin, int64_t end,
                               const Result<float>& result) {
    const ConvAxis& width = filter.width;
    const int64_t span = (kPixels - 1) * width.stride + (width.kernel - 1) * width.dilation + 1;
    for (int64_t pixel = begin; pixel < end; pixel += kPixels) {
      const int64_t x = pixel * width.stride - width.pad;
      const Result<float> part = result.at(pixel - begin, 0);
      if (kWidth > 0 && x >= 0 && x + span <= width.input && end - pixel >= kPixels) {
        all_channels<false>(filter, lines, rows, x, kPixels, part);
      } else {
        all_channels<true>(filter, lines, rows, x, end - pixel, part);
      }
    }
  }

 private:
  static HWY_INLINE Float load(const float* p, int64_t count) {
    return kWidth > 0 ? simd::load(p) : simd::load(p, count);
  }

  template <bool kEdge>
  static HWY_INLINE void all_channels(const DepthwiseFilter& filter, const Lines& lines,
                                      const KernelRows& rows, int64_t x, int64_t pixels,
                                      const Result<float>& result) {
    const int64_t channels = filter.channels;
    for (int64_t next = 0; next < channels; next += kLanes) {
      // The last whole vector overlaps the one before it.
      const int64_t c = kWidth > 0 ? std::min(next, channels - kLanes) : next;
      const int64_t count = channels - c;
      Float sums[kPixels];
      HWY_UNROLL(7)
      for (Float& sum : sums) sum = result.bias ? load(result.bias + c, count) : simd::splat(0);
      int64_t line = rows.first_line;
      for (int64_t row = 0; row < rows.count; ++row) {
        add_row<kEdge>(filter, lines.data + line * lines.line_stride + c, lines.pixel_stride, x,
                       rows.w + row * filter.width.kernel * channels + c, count, sums);
        line += filter.height.dilation;
        if (line >= lines.capacity) line -= lines.capacity;
      }
      HWY_UNROLL(7)
      for (int i = 0; i < kPixels; ++i) {
        if (kEdge && i >= pixels) break;
        const int64_t at = i * result.stride + c;
        Float sum = sums[i];
        if (result.addend != nullptr) sum = simd::add(sum, load(result.addend + at, count));
        simd::store(result.y + at, simd::clamp(sum, result.low, result.high),
                    kWidth > 0 ? kLanes : count);
      }
    }
  }

  template <bool kEdge>
  static HWY_INLINE void add_row(const DepthwiseFilter& filter, const float* line, int64_t stride,
                                 int64_t x, const float* w, int64_t count, Float* sums) {
    const ConvAxis& width = filter.width;
    const auto outside = [&](int64_t position) {
      return kEdge && static_cast<uint64_t>(position) >= static_cast<uint64_t>(width.input);
    };
    if constexpr (kWidth > 0) {
      Float weights[kWidth];
      HWY_UNROLL(7)
      for (int tap = 0; tap < kWidth; ++tap) weights[tap] = simd::load(w + tap * filter.channels);
      HWY_UNROLL(19)
      for (int j = 0; j < (kPixels - 1) * kStride + kWidth; ++j) {
        if (outside(x + j)) continue;
        const Float input = simd::load(line + (x + j) * stride);
        HWY_UNROLL(7)
        for (int i = 0; i < kPixels; ++i) {
          const int tap = j - i * kStride;
          if (tap >= 0 && tap < kWidth) sums[i] = simd::fma(input, weights[tap], sums[i]);
        }
      }
    } else {
      for (int64_t tap = 0; tap < width.kernel; ++tap, x += width.dilation) {
        const Float weight = load(w + tap * filter.channels, count);
        HWY_UNROLL(7)
        for (int i = 0; i < kPixels; ++i) {
          const int64_t position = x + i * width.stride;
          if (outside(position)) continue;
          sums[i] = simd::fma(load(line + position * stride, count), weight, sums[i]);
        }
      }
    }
  }
};

void run_line(const DepthwiseFilter& filter, const Lines& lines, int64_t y, int64_t begin,
              int64_t end, const Result<float>& result) {
  const ConvAxis& height = filter.height;
  const ConvAxis& width = filter.width;
  const int64_t top = y * height.stride - height.pad;
  const int64_t first = std::clamp<int64_t>(ceil_div(-top, height.dilation), 0, height.kernel);
  const int64_t last = std::min(ceil_div(height.input - top, height.dilation), height.kernel);
  const KernelRows rows{filter.w + first * width.kernel * filter.channels, last - first,
                        (top + first * height.dilation) % lines.capacity};
  auto run = PixelRun<0, 0>::run;
  if (width.dilation == 1 && filter.channels >= kLanes) {
    if (width.kernel == 3 && width.stride == 1) run = PixelRun<3, 1>::run;
    if (width.kernel == 3 && width.stride == 2) run = PixelRun<3, 2>::run;
    if (width.kernel == 5 && width.stride == 1) run = PixelRun<5, 1>::run;
    if (width.kernel == 5 && width.stride == 2) run = PixelRun<5, 2>::run;
    if (width.kernel == 7 && width.stride == 1) run = PixelRun<7, 1>::run;
  }
  run(filter, lines, rows, begin, end, result);
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

void depthwise_line(const DepthwiseFilter& filter, const Lines& lines, int64_t y, int64_t begin,
                    int64_t end, const Result<float>& result) {
  ONNXC_DISPATCH(run_line)(filter, lines, y, begin, end, result);
}

void depthwise_conv(Context& host, const Conv& p) {
  constexpr int64_t kPieceWords = 16 * 1024;  // long lines are cut up for the epilogue and threads
  constexpr int64_t kTapWork = 2;             // in the multiply-adds of a matrix product
  const int64_t channels = p.shape.channels;
  const int64_t width = p.width.output;
  if (channels == 0 || width == 0) return;
  const DepthwiseFilter filter{p.height, p.width, channels, p.w};
  const int64_t piece = std::min(width, round_up(1 + kPieceWords / channels, 14));
  const int64_t pieces = ceil_div(width, piece);
  const int64_t grain = grain_for(kTapWork * piece * channels * p.height.kernel * p.width.kernel);
  host.parallel_for(p.shape.batch * p.height.output * pieces, grain,
                    [&](int64_t task, int64_t last) {
                      for (; task < last; ++task) {
                        const int64_t line = task / pieces;
                        const int64_t begin = task % pieces * piece;
                        const int64_t end = std::min(begin + piece, width);
                        const Lines lines{p.x.data + line / p.height.output * p.x.strides[0],
                                          p.x.strides[1], p.x.strides[2]};
                        depthwise_line(filter, lines, line % p.height.output, begin, end,
                                       result_of(p, channels).at(line * width + begin, 0));
                        p.epilogue(line * width + begin, line * width + end, 0, channels);
                      }
                    });
}

}  // namespace onnxc::cpu
#endif
