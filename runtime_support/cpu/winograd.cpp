#include <array>

#include "cpu/blocking.h"
#include "onnxc/cpu/conv.h"
#include "onnxc/cpu/each_isa.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/winograd_transforms.h"

// One tile of kRows by kColumns points, whose values lie `plane` apart. Channel counts are at
// least a vector, and the last vector overlaps the one before it.
template <int kRows, int kColumns>
struct Points {
  // `top` and `left` place the tile in `image`, and may be in the padding.
  static void gather(const Conv& p, const float* image, int64_t top, int64_t left, float* to,
                     int64_t plane) {
    const int64_t channels = p.shape.channels;
    const int64_t down = p.height.dilation;
    const int64_t along = p.width.dilation;
    const int64_t line_stride = down * p.x.strides[1];
    const int64_t pixel_stride = along * p.x.strides[2];
    const int64_t corner = top * p.x.strides[1] + left * p.x.strides[2];
    const uint64_t height = p.height.input;
    const uint64_t width = p.width.input;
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
      }
    }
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
  int64_t points;
  int64_t height;  // of a tile's outputs
  int64_t width;
  decltype(ONNXC_DISPATCH(Points<4, 4>::gather)) gather;
  decltype(ONNXC_DISPATCH(Points<4, 4>::scatter<2, 2>)) scatter;
};

template <int kRows, int kColumns, int kHeight, int kWidth>
Scheme scheme() {
  return {kRows * kColumns, kHeight, kWidth, ONNXC_DISPATCH(Points<kRows, kColumns>::gather),
          ONNXC_DISPATCH(Points<kRows, kColumns>::template scatter<kHeight, kWidth>)};
}

// The tiles along one axis. With dilation they interleave, in groups of one for each phase.
struct TileAxis {
  TileAxis(const ConvAxis& axis, int64_t size)
      : size(size),
        step(axis.dilation),
        end(axis.output),
        count(end / (size * step) * step + std::min(step, end % (size * step))) {}

  int64_t start(int64_t tile) const {
    return step == 1 ? tile * size : tile / step * step * size + tile % step;
  }
  // How many outputs a tile has from there.
  int64_t outputs(int64_t start) const {
    return start + (size - 1) * step < end ? size : ceil_div(end - start, step);
  }

  int64_t size;
  int64_t step;
  int64_t end;
  int64_t count;
};

class Winograd {
 public:
  Winograd(const Conv& p, const Scheme& scheme)
      : p_(p),
        scheme_(scheme),
        down_(p.height, scheme.height),
        across_(p.width, scheme.width),
        tiles_(p.shape.batch * down_.count * across_.count),
        strip_(std::min(kStrip, round_up(p.shape.filters, kPanel))),
        block_(even_rows(tiles_, tiles_per_block())),
        channel_stride_(round_up(p.shape.channels, kPanel)),
        // The extra line keeps the planes from falling on the same cache sets.
        input_plane_(block_ * channel_stride_ + kPanel),
        output_plane_(block_ * strip_ + kPanel) {}

  void run(Context& host) const {
    const ThreadScratch scratch(host, scheme_.points * (input_plane_ + output_plane_));
    const Partition partition{1, tiles_, p_.shape.filters, scheme_.points * p_.shape.channels,
                              block_};
    for_each_part(host, partition, [&](const Part& part) {
      float* inputs = scratch.mine();
      float* outputs = inputs + scheme_.points * input_plane_;
      gather(part, inputs);
      for (int64_t filter = part.column; filter < part.column + part.columns; filter += kStrip) {
        const int64_t filters = std::min(kStrip, p_.shape.filters - filter);
        multiply(part.rows, filter, filters, inputs, outputs);
        scatter(part, filter, filters, outputs);
      }
    });
  }

 private:
  // A block's transformed values should stay in the second-level cache, but each block reads all
  // the weights, so it must not be too small.
  int64_t tiles_per_block() const {
    constexpr int64_t kCacheWords = 96 * 1024;
    const int64_t fit = kCacheWords / (scheme_.points * (p_.shape.channels + strip_));
    const bool large = p_.shape.channels * p_.shape.filters * scheme_.points > 4 * kCacheWords;
    return std::clamp(fit / kTileRows, int64_t{large ? 9 : 4}, int64_t{16}) * kTileRows;
  }

  // Tiles side by side: `count` from `first` of one line, which begin at row `row` of the part.
  struct Run {
    int64_t row;
    int64_t image;
    int64_t top;
    int64_t first;
    int64_t count;
  };

  template <class Body>
  void for_each_run(const Part& part, const Body& body) const {
    for (int64_t row = 0, count = 0; row < part.rows; row += count) {
      const int64_t line = (part.row + row) / across_.count;
      const int64_t first = (part.row + row) % across_.count;
      count = std::min(part.rows - row, across_.count - first);
      if (across_.step > 1) count = std::min(count, across_.step - first % across_.step);
      body(Run{row, line / down_.count, down_.start(line % down_.count), first, count});
    }
  }

  // How far apart the tiles of a run start.
  int64_t spacing() const { return across_.step == 1 ? across_.size : 1; }

  void gather(const Part& part, float* inputs) const {
    for_each_run(part, [&](const Run& run) {
      const int64_t left = across_.start(run.first) - p_.width.pad;
      for (int64_t i = 0; i < run.count; ++i) {
        scheme_.gather(p_, p_.x.data + run.image * p_.x.strides[0], run.top - p_.height.pad,
                       left + i * spacing(), inputs + (run.row + i) * channel_stride_,
                       input_plane_);
      }
    });
  }

  void multiply(int64_t tiles, int64_t filter, int64_t filters, const float* inputs,
                float* outputs) const {
    const int64_t channels = p_.shape.channels;
    for (int64_t point = 0; point < scheme_.points; ++point) {
      const float* w = p_.w + (filter * scheme_.points + point * strip_) * channels;
      multiply_block({.rows = tiles,
                      .columns = round_up(filters, kPanel),
                      .depth = channels,
                      .a = {inputs + point * input_plane_, channel_stride_},
                      .b = {.data = w, .panel_stride = channels * kPanel, .cold = true},
                      .result = {outputs + point * output_plane_, strip_}});
    }
  }

  void scatter(const Part& part, int64_t filter, int64_t filters, const float* outputs) const {
    const int64_t width = across_.end;
    const Result<float> result = result_of(p_, p_.shape.filters);
    for_each_run(part, [&](const Run& run) {
      const int64_t height = down_.outputs(run.top);
      const int64_t start = (run.image * down_.end + run.top) * width;
      const int64_t left = across_.start(run.first);
      for (int64_t i = 0, x = left; i < run.count; ++i, x += spacing()) {
        Result<float> tile = result.at(start + x, filter);
        tile.stride *= across_.step;
        scheme_.scatter(outputs + (run.row + i) * strip_, output_plane_, filters, height,
                        across_.outputs(x), down_.step * width * result.stride, tile);
      }
      // A run's outputs in one line are contiguous, or with dilation each tile's nth are.
      const int64_t pieces = across_.step == 1 ? 1 : across_.outputs(left);
      for (int64_t y = 0; p_.epilogue.apply != nullptr && y < height; ++y) {
        const int64_t row = start + y * down_.step * width;
        for (int64_t piece = 0, x = left; piece < pieces; ++piece, x += across_.step) {
          p_.epilogue(row + x, row + std::min(x + run.count * spacing(), width), filter,
                      filter + filters);
        }
      }
    });
  }

  const Conv& p_;
  Scheme scheme_;
  TileAxis down_;
  TileAxis across_;
  int64_t tiles_;
  int64_t strip_;
  int64_t block_;
  int64_t channel_stride_;
  int64_t input_plane_;
  int64_t output_plane_;
};

}  // namespace

void winograd_conv_2x2(Context& host, const Conv& p) {
  Winograd(p, scheme<4, 4, 2, 2>()).run(host);
}

void winograd_conv_4x4(Context& host, const Conv& p) {
  Winograd(p, scheme<6, 6, 4, 4>()).run(host);
}

void winograd_conv_1d(Context& host, const Conv& p) {
  Winograd(p, p.width.kernel == 3   ? scheme<1, winograd_line_points(3), 1, 6>()
              : p.width.kernel == 5 ? scheme<1, winograd_line_points(5), 1, 6>()
                                    : scheme<1, winograd_line_points(7), 1, 4>())
      .run(host);
}

}  // namespace onnxc::cpu
#endif
