#include <array>

#include "cpu/patches.h"
#include "cpu/winograd_tiles.h"
#include "onnxc/cpu/each_isa.h"

#ifndef ONNXC_WINOGRAD_WINDOW
#define ONNXC_WINOGRAD_WINDOW
namespace onnxc::cpu {
namespace {

// The inputs of one tile. `top` and `left` place it in `image`, and may be in the padding.
struct Window {
  const float* image;
  int64_t line_stride;
  int64_t pixel_stride;
  const ConvAxis& height;
  const ConvAxis& width;
  int64_t top;
  int64_t left;

  // Null in the padding.
  const float* pixel(int64_t y, int64_t x) const {
    y = top + y * height.dilation;
    x = left + x * width.dilation;
    const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
    return inside ? image + y * line_stride + x * pixel_stride : nullptr;
  }
};

}  // namespace
}  // namespace onnxc::cpu
#endif

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/winograd_transforms.h"

// One tile of kRows by kColumns points, whose values lie `plane` apart. Channel counts are at
// least a vector, and the last vector overlaps the one before it.
template <int kRows, int kColumns>
struct Points {
  // Returns whether all the inputs are finite.
  static bool gather(const Window& window, int64_t channels, float* to, int64_t plane) {
    const float* image = window.image;
    const int64_t top = window.top;
    const int64_t left = window.left;
    const int64_t down = window.height.dilation;
    const int64_t along = window.width.dilation;
    const int64_t line_stride = down * window.line_stride;
    const int64_t pixel_stride = along * window.pixel_stride;
    const int64_t corner = top * window.line_stride + left * window.pixel_stride;
    const uint64_t height = window.height.input;
    const uint64_t width = window.width.input;
    Float corners = simd::splat(0);  // each input reaches one of them
    for (int64_t next = 0; next < channels; next += simd::kLanes) {
      const int64_t c = std::min(next, channels - simd::kLanes);
      Float across[kRows][kColumns];
      for (int y = 0; y < kRows; ++y) {
        const uint64_t usable = static_cast<uint64_t>(top + y * down) < height ? width : 0;
        const int64_t start = corner + y * line_stride + c;
        Float in[kColumns];
        HWY_UNROLL(10)
        for (int x = 0; x < kColumns; ++x) {
          const bool inside = static_cast<uint64_t>(left + x * along) < usable;
          in[x] =
              HWY_LIKELY(inside) ? simd::load(image + start + x * pixel_stride) : simd::splat(0);
        }
        transform_input<kColumns>(in, across[y]);
      }
      HWY_UNROLL(10)
      for (int x = 0; x < kColumns; ++x) {
        Float in[kRows], out[kRows];
        HWY_UNROLL(6)
        for (int y = 0; y < kRows; ++y) in[y] = across[y][x];
        transform_input<kRows>(in, out);
        HWY_UNROLL(6)
        for (int y = 0; y < kRows; ++y) simd::store(to + (x * kRows + y) * plane + c, out[y]);
        if (x == 0 || x == kColumns - 1) {
          corners = simd::add(corners, simd::add(out[0], out[kRows - 1]));
        }
      }
    }
    return simd::hn::AllTrue(simd::FloatTag(), simd::hn::IsFinite(corners));
  }

  // Writes the first `height` by `width` of the tile's kHeight by kWidth outputs.
  template <int kHeight, int kWidth>
  static void scatter(const float* from, int64_t plane, int64_t filters, int64_t height,
                      int64_t width, int64_t line_stride, const Result<float> result) {
    for (int64_t c = 0; c < filters; c += simd::kLanes) {
      const int64_t count = filters - c;
      Float down[kHeight][kColumns];
      HWY_UNROLL(10)
      for (int x = 0; x < kColumns; ++x) {
        Float in[kRows], out[kHeight];
        HWY_UNROLL(6)
        for (int y = 0; y < kRows; ++y) in[y] = simd::load(from + (x * kRows + y) * plane + c);
        transform_output<kRows, kHeight>(in, out);
        HWY_UNROLL(4)
        for (int y = 0; y < kHeight; ++y) down[y][x] = out[y];
      }
      const Float bias = result.bias ? simd::load(result.bias + c, count) : simd::splat(0);
      for (int y = 0; y < kHeight && y < height; ++y) {
        Float out[kWidth];
        transform_output<kColumns, kWidth>(down[y], out);
        HWY_UNROLL(6)
        for (int x = 0; x < kWidth; ++x) {
          if (x >= width) break;
          const int64_t at = y * line_stride + x * result.stride + c;
          Float sum = simd::add(out[x], bias);
          if (result.addend != nullptr) sum = simd::add(sum, simd::load(result.addend + at, count));
          simd::store(result.y + at, simd::clamp(sum, result.low, result.high), count);
        }
      }
    }
  }
};

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

struct Scheme {
  ConvAxis rows;  // of one tile on its own: `input` points and `output` outputs
  ConvAxis columns;
  decltype(ONNXC_DISPATCH(Points<4, 4>::gather)) gather;
  decltype(ONNXC_DISPATCH(Points<4, 4>::scatter<2, 2>)) scatter;
};

template <int kRows, int kColumns, int kHeight, int kWidth>
Scheme scheme() {
  return {{kRows, kHeight, kRows - kHeight + 1},
          {kColumns, kWidth, kColumns - kWidth + 1},
          ONNXC_DISPATCH(Points<kRows, kColumns>::gather),
          ONNXC_DISPATCH(Points<kRows, kColumns>::template scatter<kHeight, kWidth>)};
}

// The transforms would spread an infinity or NaN over its tile. So they see zero in its place, and
// its terms are added directly to the outputs whose windows hold it.
template <class Weight>
class Winograd {
 public:
  Winograd(const FloatConv<Weight>& p, const Scheme& scheme,
           Encoding<float, float> (*encoding)(const ConvShape&) = float_encoding)
      : p_(p),
        scheme_(scheme),
        channels_(p.shape.channels / p.shape.groups),
        pieces_down_(p.height.kernel / scheme.rows.kernel),
        pieces_across_(ceil_div(p.width.kernel, scheme.columns.kernel)),
        depth_(pieces_down_ * pieces_across_ * channels_),
        encoding_(encoding({1, depth_, 1})),
        tiles_(p.shape, {p.height, scheme.rows.output}, {p.width, scheme.columns.output},
               scheme.rows.input * scheme.columns.input, depth_) {}

  void run(Context& host) const {
    const ThreadScratch scratch(host, tiles_.scratch_words() + tiles_.points * channels_);
    for_each_part(host, tiles_.partition(), [&](const Part& part) {
      float* inputs = scratch.mine();
      float* outputs = inputs + tiles_.points * tiles_.input_plane;
      bool finite[WinogradTiles::kMostPerPart];
      gather(part, inputs, finite);
      const Rows<float> rows = encode(inputs, part.rows);
      for (int64_t filter = part.column; filter < part.column + part.columns; filter += kStrip) {
        tiles_.multiply(encoding_.kernel, part, rows, reinterpret_cast<const float*>(p_.w),
                        encoding_.rows_of_b, filter, outputs);
        scatter(part, filter, outputs, finite);
      }
    });
  }

 private:
  Window window_of(const Part& part, const TileRun& run, int64_t tile) const {
    return {p_.x.data + run.image * p_.x.strides[0] + part.batch * channels_,
            p_.x.strides[1],
            p_.x.strides[2],
            p_.height,
            p_.width,
            run.top - p_.height.pad,
            run.left + tile * tiles_.across.spacing() - p_.width.pad};
  }

  void gather(const Part& part, float* inputs, bool* finite) const {
    tiles_.for_each_run(part, [&](const TileRun& run) {
      for (int64_t i = 0, row = run.row; i < run.count; ++i, ++row) {
        float* to = inputs + row * tiles_.input_stride;
        finite[row] = true;
        Window window = window_of(part, run, i);
        const int64_t left = window.left;
        for (int64_t y = 0; y < pieces_down_; ++y, window.top += p_.height.dilation) {
          for (int64_t x = 0; x < pieces_across_; ++x, to += channels_) {
            window.left = left + x * scheme_.columns.kernel * p_.width.dilation;
            if (scheme_.gather(window, channels_, to, tiles_.input_plane)) continue;
            finite[row] = false;
            gather_finite(window, inputs + tiles_.scratch_words(), to);
          }
        }
      }
    });
  }

  [[gnu::cold]] void gather_finite(const Window& window, float* copy, float* to) const {
    const int64_t width = scheme_.columns.input;
    for (int64_t point = 0; point < tiles_.points; ++point) {
      const float* pixel = window.pixel(point / width, point % width);
      for (int64_t c = 0; c < channels_; ++c) {
        copy[point * channels_ + c] = pixel != nullptr && std::isfinite(pixel[c]) ? pixel[c] : 0;
      }
    }
    scheme_.gather({copy, width * channels_, channels_, scheme_.rows, scheme_.columns, 0, 0},
                   channels_, to, tiles_.input_plane);
  }

  // Narrows each plane in place, where the kernel does not take floats.
  Rows<float> encode(float* inputs, int64_t rows) const {
    if (encoding_.words == depth_) return {inputs, tiles_.input_stride};
    for (int64_t point = 0; point < tiles_.points; ++point) {
      float* plane = inputs + point * tiles_.input_plane;
      encoding_.convert(plane, tiles_.input_stride, 1, rows, depth_, plane, encoding_.words);
    }
    return {inputs, encoding_.words};
  }

  void scatter(const Part& part, int64_t filter, const float* outputs, const bool* finite) const {
    const TileAxis& down = tiles_.down;
    const TileAxis& across = tiles_.across;
    const int64_t filters = std::min(kStrip, tiles_.filters() - filter);
    filter += part.batch * tiles_.filters();
    const int64_t width = across.end;
    const Result<float> result = result_of(p_, p_.shape.filters);
    const int64_t line_stride = down.step * width * result.stride;
    tiles_.for_each_run(part, [&](const TileRun& run) {
      const int64_t height = down.outputs(run.top);
      const int64_t start = (run.image * down.end + run.top) * width;
      for (int64_t i = 0, x = run.left; i < run.count; ++i, x += across.spacing()) {
        Result<float> tile = result.at(start + x, filter);
        tile.stride *= across.step;
        if (!finite[run.row + i]) {
          for (int64_t n = 0, columns = across.outputs(x); n < height * columns; ++n) {
            const int64_t at = n / columns * line_stride + n % columns * tile.stride;
            for (int64_t f = 0; f < filters; ++f) {
              tile.y[at + f] = tile.addend != nullptr ? tile.addend[at + f] : 0;
            }
            add_nonfinite(window_of(part, run, i), n / columns, n % columns, filter, filters,
                          tile.y + at);
          }
          tile.addend = tile.y;
        }
        scheme_.scatter(outputs + (run.row + i) * tiles_.strip, tiles_.output_plane, filters,
                        height, across.outputs(x), line_stride, tile);
      }
      // A run's outputs in one line are contiguous, or with dilation each tile's nth are.
      const int64_t pieces = across.step == 1 ? 1 : across.outputs(run.left);
      for (int64_t y = 0; p_.epilogue.apply != nullptr && y < height; ++y) {
        const int64_t row = start + y * down.step * width;
        for (int64_t piece = 0, x = run.left; piece < pieces; ++piece, x += across.step) {
          p_.epilogue(row + x, row + std::min(x + run.count * across.spacing(), width), filter,
                      filter + filters);
        }
      }
    });
  }

  // The terms of the tile's output `y`, `x` that are not finite. They depend on signs alone.
  [[gnu::cold]] void add_nonfinite(const Window& window, int64_t y, int64_t x, int64_t filter,
                                   int64_t filters, float* sums) const {
    const int64_t taps = p_.height.kernel * p_.width.kernel;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* pixel = window.pixel(y + tap / p_.width.kernel, x + tap % p_.width.kernel);
      for (int64_t c = 0; pixel != nullptr && c < channels_; ++c) {
        if (std::isfinite(pixel[c])) continue;
        const int8_t* signs = p_.signs + (filter * taps + tap) * channels_ + c;
        for (int64_t f = 0; f < filters; ++f) sums[f] += pixel[c] * signs[f * taps * channels_];
        if (std::all_of(sums, sums + filters, [](float sum) { return std::isnan(sum); })) return;
      }
    }
  }

  const FloatConv<Weight>& p_;
  Scheme scheme_;
  int64_t channels_;     // of a group
  int64_t pieces_down_;  // a kernel larger than the scheme's is several, each with its own channels
  int64_t pieces_across_;
  int64_t depth_;
  Encoding<float, float> encoding_;
  WinogradTiles tiles_;
};

}  // namespace

void winograd_conv_2x2(Context& host, const Conv& p) {
  Winograd(p, scheme<4, 4, 2, 2>()).run(host);
}

void winograd_conv_4x4(Context& host, const Conv& p) {
  Winograd(p, scheme<6, 6, 4, 4>()).run(host);
}

void winograd_conv_1d(Context& host, const Conv& p) {
  const int taps = winograd_line_taps(p.width.kernel);
  Winograd(p, taps == 3   ? scheme<1, winograd_line_points(3), 1, 6>()
              : taps == 5 ? scheme<1, winograd_line_points(5), 1, 6>()
                          : scheme<1, winograd_line_points(7), 1, 4>())
      .run(host);
}

void bfloat16_winograd_conv(Context& host, const FloatConv<BFloat16>& p) {
  Winograd(p, scheme<4, 4, 2, 2>(), bfloat16_encoding).run(host);
}

}  // namespace onnxc::cpu
#endif
