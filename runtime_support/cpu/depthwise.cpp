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

// Sharing their inputs between two output lines halves the traffic from the second-level cache.
constexpr int kMostLines = simd::kRegisters / 16;

// One or two output lines. The first of them meets rows [first, last) of the kernel in the image,
// where `last` counts one row more for a second line.
struct Band {
  const DepthwiseFilter& filter;
  const Lines& lines;
  int64_t first;
  int64_t last;
  int64_t first_line;
};

// Runs of up to kPixels pixels in kLines lines, a vector of channels at a time. With kWidth and
// kStride known, each input is loaded once for all the taps of a row; there must then be a full
// run, and at most half a kernel in the padding. Width 0 takes anything.
template <int kWidth, int kStride, int kLines>
class PixelRuns {
 public:
  // `given` starts at pixel 0 of the first line.
  static HWY_NOINLINE void run(const Band& band, int64_t begin, int64_t end,
                               const Result<float>& given) {
    // Copies, since vector stores could alias the originals.
    const Result<float> result = given;
    const Lines lines = band.lines;
    const DepthwiseFilter filter = band.filter;
    const Band rows{filter, lines, band.first, band.last, band.first_line};
    const int64_t channels = filter.channels;
    for (int64_t next_pixel = begin; next_pixel < end; next_pixel += kPixels) {
      // The last full run and the last whole vector overlap those before them.
      const int64_t pixel = kWidth > 0 ? std::min(next_pixel, end - kPixels) : next_pixel;
      for (int64_t next = 0; next < channels; next += kLanes) {
        const int64_t c = kWidth > 0 ? std::min(next, channels - kLanes) : next;
        const int64_t count = kWidth > 0 ? kLanes : channels - c;
        const Float bias = result.bias ? simd::load(result.bias + c, count) : simd::splat(0);
        Float sums[kLines * kPixels];
        HWY_UNROLL(14)
        for (Float& sum : sums) sum = bias;
        add_rows(rows, pixel * filter.width.stride - filter.width.pad, c, count, sums);
        HWY_UNROLL(2)
        for (int line = 0; line < kLines; ++line) {
          finish(result, (line * filter.width.output + pixel) * result.stride + c,
                 kWidth > 0 ? kPixels : end - pixel, count, sums + line * kPixels);
        }
      }
    }
  }

 private:
  static HWY_INLINE void add_rows(const Band& band, int64_t x, int64_t c, int64_t count,
                                  Float* sums) {
    const DepthwiseFilter& filter = band.filter;
    const Lines& lines = band.lines;
    const int64_t row_size = filter.width.kernel * filter.channels;
    const float* w = filter.w + band.first * row_size + c;
    const float* column = lines.data + x * lines.pixel_stride + c;
    for (int64_t row = band.first, y = band.first_line; row < band.last; ++row, w += row_size) {
      const float* input = column + y * lines.line_stride;
      if constexpr (kWidth == 0) {
        add_any_row(filter, x, input, lines.pixel_stride, w, count, sums);
      } else if (kLines == 1 || row == 0) {
        add_row<1>(filter, x, input, lines.pixel_stride, w, sums);
      } else if (row < filter.height.kernel) {
        add_row<kLines>(filter, x, input, lines.pixel_stride, w, sums);
      } else {
        add_row<1>(filter, x, input, lines.pixel_stride, w - row_size,
                   sums + (kLines - 1) * kPixels);
      }
      y += filter.height.dilation;
      y -= y >= lines.capacity ? lines.capacity : 0;
    }
  }

  // A second line meets the same input with the row of the kernel before `w`.
  template <int kUsers>
  static HWY_INLINE void add_row(const DepthwiseFilter& filter, int64_t x, const float* input,
                                 int64_t stride, const float* w, Float* sums) {
    constexpr int kSpan = (kPixels - 1) * kStride + kWidth;
    Float weights[kUsers * kWidth];
    w -= (kUsers - 1) * kWidth * filter.channels;
    HWY_UNROLL(14)
    for (int tap = 0; tap < kUsers * kWidth; ++tap, w = opaque(w + filter.channels)) {
      weights[tap] = simd::load(w);
    }
    HWY_UNROLL(19)
    for (int j = 0; j < kSpan; ++j, input = opaque(input + stride)) {
      if (j < kWidth / 2 && x < -j) continue;
      if (j >= kSpan - kWidth / 2 && filter.width.input - x <= j) continue;
      const Float value = simd::load(input);
      HWY_UNROLL(14)
      for (int i = 0; i < kUsers * kPixels; ++i) {
        const int tap = j - i % kPixels * kStride;
        if (tap < 0 || tap >= kWidth) continue;
        sums[i] = simd::fma(value, weights[(kUsers - 1 - i / kPixels) * kWidth + tap], sums[i]);
      }
    }
  }

  static HWY_INLINE void add_any_row(const DepthwiseFilter& filter, int64_t x, const float* input,
                                     int64_t stride, const float* w, int64_t count, Float* sums) {
    const ConvAxis& width = filter.width;
    for (int64_t tap = 0; tap < width.kernel; ++tap, w += filter.channels) {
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

  static HWY_INLINE void finish(const Result<float>& result, int64_t offset, int64_t pixels,
                                int64_t count, Float* sums) {
    if (HWY_UNLIKELY(result.addend != nullptr)) {
      const float* addend = result.addend + offset;
      HWY_UNROLL(7)
      for (int i = 0; i < kPixels; ++i, addend = opaque(addend + result.stride)) {
        if (i < pixels) sums[i] = simd::add(sums[i], simd::load(addend, count));
      }
    }
    float* y = result.y + offset;
    HWY_UNROLL(7)
    for (int i = 0; i < kPixels; ++i, y = opaque(y + result.stride)) {
      if (i < pixels) simd::store(y, simd::clamp(sums[i], result.low, result.high), count);
    }
  }
};

using Runs = void (*)(const Band&, int64_t, int64_t, const Result<float>&);

// Null where only the general form will do.
template <int kLines>
Runs regular_runs(const DepthwiseFilter& filter) {
  const ConvAxis& width = filter.width;
  if (width.dilation != 1 || filter.channels < kLanes) return nullptr;
  if (width.stride == 1) {
    if (width.kernel == 3) return PixelRuns<3, 1, kLines>::run;
    if (width.kernel == 5) return PixelRuns<5, 1, kLines>::run;
    if (width.kernel == 7) return PixelRuns<7, 1, kLines>::run;
  } else if (width.stride == 2 && kLines == 1) {
    if (width.kernel == 3) return PixelRuns<3, 2, 1>::run;
    if (width.kernel == 5) return PixelRuns<5, 2, 1>::run;
  }
  return nullptr;
}

void run_lines(const DepthwiseFilter& filter, const Lines& lines, const Pixels& pixels,
               const Result<float>& result) {
  const ConvAxis& height = filter.height;
  const ConvAxis& width = filter.width;
  const auto band = [&](int64_t y, int64_t count) {
    const int64_t top = y * height.stride - height.pad;
    const int64_t first = std::max<int64_t>(ceil_div(-top, height.dilation), 0);
    const int64_t last =
        std::min(ceil_div(height.input - top, height.dilation), height.kernel + count - 1);
    return Band{filter, lines, first, last, (top + first * height.dilation) % lines.capacity};
  };
  // The pixels whose windows have their centres in the image.
  const int64_t shift = width.pad - width.kernel / 2;
  const int64_t left = std::clamp(ceil_div(shift, width.stride), pixels.begin, pixels.end);
  const int64_t right = std::clamp(ceil_div(width.input + shift, width.stride), left, pixels.end);
  const Runs single = right - left >= kPixels ? regular_runs<1>(filter) : nullptr;
  const bool slides = kMostLines > 1 && height.stride == 1 && height.dilation == 1;
  const Runs pair = single != nullptr && slides ? regular_runs<kMostLines>(filter) : nullptr;
  const auto line_at = [&](int64_t y) { return result.at((y - pixels.top) * width.output, 0); };
  for (int64_t y = pixels.top, count = 0; single != nullptr && y < pixels.bottom; y += count) {
    count = pair != nullptr && y + 1 < pixels.bottom ? 2 : 1;
    (count == 2 ? pair : single)(band(y, count), left, right, line_at(y));
  }
  const int64_t rest = single != nullptr ? right : left;
  for (int64_t y = pixels.top; y < pixels.bottom; ++y) {
    if (pixels.begin < left) PixelRuns<0, 0, 1>::run(band(y, 1), pixels.begin, left, line_at(y));
    if (rest < pixels.end) PixelRuns<0, 0, 1>::run(band(y, 1), rest, pixels.end, line_at(y));
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

void depthwise_lines(const DepthwiseFilter& filter, const Lines& lines, const Pixels& pixels,
                     const Result<float>& result) {
  ONNXC_DISPATCH(run_lines)(filter, lines, pixels, result);
}

void depthwise_conv(Context& host, const Conv& p) {
  constexpr int64_t kPieceWords = 16 * 1024;  // long lines are cut up for the epilogue and threads
  constexpr int64_t kTapWork = 2;             // in the multiply-adds of a matrix product
  const int64_t channels = p.shape.channels;
  const int64_t width = p.width.output;
  if (channels == 0 || width == 0) return;
  const DepthwiseFilter filter{p.height, p.width, channels, p.w};
  const int64_t pieces = ceil_div(width, round_up(1 + kPieceWords / channels, 14));
  const int64_t pairs = ceil_div(p.height.output, 2);
  const int64_t work = kTapWork * std::min<int64_t>(p.height.output, 2) * width / pieces *
                       channels * p.height.kernel * p.width.kernel;
  host.parallel_for(
      p.shape.batch * pairs * pieces, grain_for(work), [&](int64_t task, int64_t last) {
        for (; task < last; ++task) {
          const int64_t image = task / pieces / pairs;
          const int64_t top = task / pieces % pairs * 2;
          const Pixels pixels{top, std::min(top + 2, p.height.output),
                              width * (task % pieces) / pieces,
                              width * (task % pieces + 1) / pieces};
          const auto row_of = [&](int64_t y) { return (image * p.height.output + y) * width; };
          depthwise_lines(filter,
                          {p.x.data + image * p.x.strides[0], p.x.strides[1], p.x.strides[2]},
                          pixels, result_of(p, channels).at(row_of(top), 0));
          for (int64_t y = top; y < pixels.bottom; ++y) {
            p.epilogue(row_of(y) + pixels.begin, row_of(y) + pixels.end, 0, channels);
          }
        }
      });
}

}  // namespace onnxc::cpu
#endif
