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

// What stays the same along one output line.
struct Line {
  const DepthwiseFilter& filter;
  const Lines& lines;
  KernelRows rows;
};

// Up to kPixels pixels, whose windows start at input column `x`, a vector of channels at a time.
// With kWidth and kStride known, each input is loaded once for all the taps of a row; the run must
// then be full, with at most half a kernel in the padding. Width 0 takes anything.
template <int kWidth, int kStride>
class PixelRun {
 public:
  static HWY_NOINLINE void run(const Line& line, int64_t x, int64_t pixels,
                               const Result<float>& given) {
    // Copies, since vector stores could alias the originals.
    const Result<float> result = given;
    const Lines lines = line.lines;
    const KernelRows rows = line.rows;
    const ConvAxis width = line.filter.width;
    const int64_t channels = line.filter.channels;
    const int64_t line_step = line.filter.height.dilation;
    for (int64_t next = 0; next < channels; next += kLanes) {
      // The last whole vector overlaps the one before it.
      const int64_t c = kWidth > 0 ? std::min(next, channels - kLanes) : next;
      const int64_t count = kWidth > 0 ? kLanes : channels - c;
      const Float bias = result.bias ? simd::load(result.bias + c, count) : simd::splat(0);
      Float sums[kPixels];
      HWY_UNROLL(7)
      for (Float& sum : sums) sum = bias;
      const float* w = rows.w + c;
      const float* column = lines.data + x * lines.pixel_stride + c;
      for (int64_t row = 0, y = rows.first_line; row < rows.count; ++row) {
        add_row(width, x, column + y * lines.line_stride, lines.pixel_stride, w, channels, count,
                sums);
        y += line_step;
        y -= y >= lines.capacity ? lines.capacity : 0;
      }
      finish(result, c, kWidth > 0 ? kPixels : pixels, count, sums);
    }
  }

 private:
  static HWY_INLINE void add_row(const ConvAxis& width, int64_t x, const float* input,
                                 int64_t stride, const float*& w, int64_t channels, int64_t count,
                                 Float* sums) {
    if constexpr (kWidth > 0) {
      constexpr int kSpan = (kPixels - 1) * kStride + kWidth;
      Float weights[kWidth];
      HWY_UNROLL(7)
      for (int tap = 0; tap < kWidth; ++tap, w = opaque(w + channels)) weights[tap] = simd::load(w);
      HWY_UNROLL(19)
      for (int j = 0; j < kSpan; ++j, input = opaque(input + stride)) {
        if (j < kWidth / 2 && x < -j) continue;
        if (j >= kSpan - kWidth / 2 && width.input - x <= j) continue;
        const Float value = simd::load(input);
        HWY_UNROLL(7)
        for (int i = 0; i < kPixels; ++i) {
          const int tap = j - i * kStride;
          if (tap >= 0 && tap < kWidth) sums[i] = simd::fma(value, weights[tap], sums[i]);
        }
      }
    } else {
      for (int64_t tap = 0; tap < width.kernel; ++tap, w += channels) {
        const Float weight = simd::load(w, count);
        const float* pixel = input + tap * width.dilation * stride;
        uint64_t position = x + tap * width.dilation;
        HWY_UNROLL(7)
        for (int i = 0; i < kPixels; ++i, position += width.stride) {
          if (HWY_LIKELY(position < static_cast<uint64_t>(width.input))) {
            sums[i] = simd::fma(simd::load(pixel, count), weight, sums[i]);
          }
          pixel = opaque(pixel + width.stride * stride);
        }
      }
    }
  }

  static HWY_INLINE void finish(const Result<float>& result, int64_t c, int64_t pixels,
                                int64_t count, Float* sums) {
    if (HWY_UNLIKELY(result.addend != nullptr)) {
      const float* addend = result.addend + c;
      HWY_UNROLL(7)
      for (int i = 0; i < kPixels; ++i, addend = opaque(addend + result.stride)) {
        if (i < pixels) sums[i] = simd::add(sums[i], simd::load(addend, count));
      }
    }
    float* y = result.y + c;
    HWY_UNROLL(7)
    for (int i = 0; i < kPixels; ++i, y = opaque(y + result.stride)) {
      if (i < pixels) simd::store(y, simd::clamp(sums[i], result.low, result.high), count);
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
  const Line line{filter, lines, rows};
  const int64_t half = width.kernel / 2;
  for (int64_t next = begin; next < end; next += kPixels) {
    // The last run overlaps the one before it, to be full.
    const int64_t pixel = std::max(begin, std::min(next, end - kPixels));
    const int64_t x = pixel * width.stride - width.pad;
    const bool regular = end - pixel >= kPixels && x >= -half &&
                         x + (kPixels - 1) * width.stride + half < width.input;
    (regular ? run : PixelRun<0, 0>::run)(line, x, end - pixel, result.at(pixel - begin, 0));
  }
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
