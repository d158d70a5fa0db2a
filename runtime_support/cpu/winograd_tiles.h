#pragma once

#include "cpu/blocking.h"
#include "onnxc/cpu/conv.h"

// How Winograd's algorithm walks through a convolution, whatever its numbers are.
namespace onnxc::cpu {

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
  // How far apart the tiles of a run start.
  int64_t spacing() const { return step == 1 ? size : 1; }

  int64_t size;
  int64_t step;
  int64_t end;
  int64_t count;
};

// Tiles side by side: `count` of them from output `top`, `left`, and from row `row` of their part.
struct TileRun {
  int64_t row;
  int64_t image;
  int64_t top;
  int64_t left;
  int64_t count;
};

// A part's tiles are the rows of one product for each point. Its inputs and outputs lie in planes.
struct WinogradTiles {
  static constexpr int64_t kMostPerPart = 16 * kTileRows;

  // The channels of one point take `words` words.
  WinogradTiles(const ConvShape& shape, TileAxis down, TileAxis across, int64_t points,
                int64_t words)
      : shape(shape),
        down(down),
        across(across),
        points(points),
        count(shape.batch * down.count * across.count),
        strip(std::min(kStrip, round_up(filters(), kPanel))),
        input_stride(round_up(words, kPanel)),
        per_part(even_rows(count, most_per_part())),
        // The extra line keeps the planes from falling on the same cache sets.
        input_plane(per_part * input_stride + kPanel),
        output_plane(per_part * strip + kPanel) {}

  int64_t scratch_words() const { return points * (input_plane + output_plane); }
  int64_t filters() const { return shape.filters / shape.groups; }
  Partition partition() const {
    return {shape.groups, count, filters(), points * input_stride, per_part};
  }

  template <class Body>
  void for_each_run(const Part& part, const Body& body, int64_t most = kMostPerPart) const {
    for (int64_t row = 0, length = 0; row < part.rows; row += length) {
      const int64_t line = (part.row + row) / across.count;
      const int64_t first = (part.row + row) % across.count;
      length = std::min({most, part.rows - row, across.count - first});
      if (across.step > 1) length = std::min(length, across.step - first % across.step);
      body(TileRun{row, line / down.count, down.start(line % down.count), across.start(first),
                   length});
    }
  }

  // Each point's product with the strip from `filter` of the part's group. A panel of `w` has
  // `depth` rows.
  template <class Word>
  void multiply(BlockKernel<Word> kernel, const Part& part, Rows<Word> inputs, const Word* w,
                int64_t depth, int64_t filter, Word* outputs) const {
    w += part.batch * round_up(filters(), strip) * points * depth;
    for (int64_t point = 0; point < points; ++point, inputs.data += input_plane) {
      kernel({.rows = part.rows,
              .columns = std::min(strip, round_up(filters() - filter, kPanel)),
              .depth = depth,
              .a = inputs,
              .b = {.data = w + (filter * points + point * strip) * depth,
                    .panel_stride = depth * kPanel,
                    .cold = true},
              .result = {outputs + point * output_plane, strip}});
    }
  }

  // A part's transformed values should stay in the second-level cache, but each part reads all the
  // weights, so it must not be too small.
  int64_t most_per_part() const {
    constexpr int64_t kCacheWords = 96 * 1024;
    const int64_t fit = kCacheWords / (points * (input_stride + strip));
    const bool large = input_stride * filters() * points > 2 * kCacheWords;
    return std::clamp(fit / kTileRows * kTileRows, (large ? 9 : 4) * kTileRows, kMostPerPart);
  }

  ConvShape shape;
  TileAxis down;
  TileAxis across;
  int64_t points;
  int64_t count;
  int64_t strip;
  int64_t input_stride;
  int64_t per_part;
  int64_t input_plane;
  int64_t output_plane;
};

}  // namespace onnxc::cpu
