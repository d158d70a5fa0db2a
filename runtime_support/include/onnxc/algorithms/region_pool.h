#pragma once

#include <cstdint>

#include "onnxc/scalar.h"

// RoiAlign and MaxRoiPool, whose windows have sizes that depend on the data.
namespace onnxc::algorithms {

template <class T>
struct RegionPool {
  int64_t regions;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t pooled_height;
  int64_t pooled_width;
  const T* x;             // [images, channels, height, width]
  const T* corners;       // [regions, 4]: left, top, right and bottom, in pixels of x
  const int64_t* images;  // [regions], in range
  T* y;                   // [regions, channels, pooled_height, pooled_width]
  int64_t samples = 0;    // per bin and axis; if not positive, one for each pixel
  bool half_pixel = false;
  bool takes_maximum = false;

  ONNXC_HOST_DEVICE int64_t bins() const { return pooled_height * pooled_width; }
  ONNXC_HOST_DEVICE const T* plane(int64_t region, int64_t channel) const {
    return x + (images[region] * channels + channel) * height * width;
  }
  ONNXC_HOST_DEVICE T& result(int64_t region, int64_t channel, int64_t bin) const {
    return y[(region * channels + channel) * bins() + bin];
  }
};

// A real number rounded toward zero and into [0, limit]; 0 for NaN.
template <class T>
ONNXC_HOST_DEVICE int64_t count_within(T value, int64_t limit) {
  if (!(value > 0)) return 0;
  return value < static_cast<T>(limit) ? static_cast<int64_t>(value) : limit;
}

// The two pixels around a sample on one axis. Both weights are 0 outside the image.
template <class T>
struct Neighbours {
  int64_t positions[2] = {};
  T weights[2] = {};
};

// The samples of one bin along one axis.
template <class T>
struct BinSamples {
  int64_t size;
  T start;
  T length;
  int64_t count;
  // Samples outside [first, last) lie outside the image, however large the region is.
  int64_t first = 0;
  int64_t last;

  ONNXC_HOST_DEVICE BinSamples(const RegionPool<T>& pool, const T* ends, int64_t bin, int64_t bins,
                               int64_t pixels)
      : size(pixels) {
    const T shift = pool.half_pixel ? T(0.5) : T(0);
    const T extent = (ends[2] - shift) - (ends[0] - shift);
    length = (pool.half_pixel ? extent : scalar::max(extent, T(1))) / static_cast<T>(bins);
    start = ends[0] - shift + static_cast<T>(bin) * length;
    last = count = pool.samples > 0 ? pool.samples : count_within(scalar::ceil(length), INT32_MAX);
    if (pool.samples <= 0 && count > 0) {
      const T spacing = length / static_cast<T>(count);
      first = count_within((-1 - start) / spacing - 2, count);
      last = count_within((static_cast<T>(size) - start) / spacing + 2, count);
    }
  }

  ONNXC_HOST_DEVICE Neighbours<T> at(int64_t sample) const {
    const T where = start + (static_cast<T>(sample) + T(0.5)) * length / static_cast<T>(count);
    if (!(where >= -1 && where <= static_cast<T>(size))) return {};
    const int64_t low = count_within(where, size - 1);
    if (where <= 0 || low == size - 1) return {{low, low}, {1, 0}};
    const T fraction = where - static_cast<T>(low);
    return {{low, low + 1}, {1 - fraction, fraction}};
  }
};

// Pools one bin in kChannels channels, which share the positions and weights of its samples.
template <class T, int kChannels>
struct AlignBin {
  RegionPool<T> pool;

  ONNXC_HOST_DEVICE void operator()(int64_t region, int64_t group, int64_t bin) const {
    const T* corners = pool.corners + 4 * region;
    const BinSamples<T> rows(pool, corners + 1, bin / pool.pooled_width, pool.pooled_height,
                             pool.height);
    const BinSamples<T> columns(pool, corners, bin % pool.pooled_width, pool.pooled_width,
                                pool.width);
    const int64_t channels = scalar::min<int64_t>(kChannels, pool.channels - group * kChannels);
    T results[kChannels] = {};
    for (int64_t i = rows.first; i < rows.last; ++i) {
      const Neighbours<T> row = rows.at(i);
      for (int64_t j = columns.first; j < columns.last; ++j) {
        accumulate(pool.plane(region, group * kChannels), channels, row, columns.at(j),
                   i == rows.first && j == columns.first, results);
      }
    }
    const int64_t count =
        pool.takes_maximum ? 1 : scalar::max<int64_t>(rows.count * columns.count, 1);
    for (int64_t k = 0; k < channels; ++k) {
      pool.result(region, group * kChannels + k, bin) = results[k] / static_cast<T>(count);
    }
  }

  // ONNX takes the maximum over the four weighted pixels of each sample, not over their sums.
  ONNXC_HOST_DEVICE void accumulate(const T* plane, int64_t channels, const Neighbours<T>& row,
                                    const Neighbours<T>& column, bool is_first, T* results) const {
    for (int corner = 0; corner < 4; ++corner) {
      const T weight = row.weights[corner / 2] * column.weights[corner % 2];
      const T* pixel =
          plane + row.positions[corner / 2] * pool.width + column.positions[corner % 2];
      for (int64_t k = 0; k < channels; ++k) {
        const T term = weight * pixel[k * pool.height * pool.width];
        if (!pool.takes_maximum) {
          results[k] += term;
        } else {
          results[k] = is_first && corner == 0 ? term : scalar::max(results[k], term);
        }
      }
    }
  }
};

template <class T>
struct MaximumOfBin {
  RegionPool<T> pool;

  struct Span {
    int64_t begin;
    int64_t end;
  };

  ONNXC_HOST_DEVICE static T round_half_away(T value) {
    return value < 0 ? scalar::ceil(value - T(0.5)) : scalar::floor(value + T(0.5));
  }

  ONNXC_HOST_DEVICE static Span span(const T* ends, int64_t bin, int64_t bins, int64_t pixels) {
    const T start = round_half_away(ends[0]);
    const T length = scalar::max(round_half_away(ends[2]) - start + 1, T(1)) / static_cast<T>(bins);
    return {count_within(start + scalar::floor(static_cast<T>(bin) * length), pixels),
            count_within(start + scalar::ceil(static_cast<T>(bin + 1) * length), pixels)};
  }

  ONNXC_HOST_DEVICE void operator()(int64_t region, int64_t channel, int64_t bin) const {
    const T* corners = pool.corners + 4 * region;
    const Span rows = span(corners + 1, bin / pool.pooled_width, pool.pooled_height, pool.height);
    const Span columns = span(corners, bin % pool.pooled_width, pool.pooled_width, pool.width);
    const T* plane = pool.plane(region, channel);
    const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
    T best = is_empty ? 0 : plane[rows.begin * pool.width + columns.begin];
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        best = scalar::max(best, plane[i * pool.width + j]);
      }
    }
    pool.result(region, channel, bin) = best;
  }
};

}  // namespace onnxc::algorithms
