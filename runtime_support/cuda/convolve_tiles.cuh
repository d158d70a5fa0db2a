#pragma once

#include "cuda/convolve_plan.h"
#include "cuda/fragments.cuh"

// How a block of cuda/convolve_kernel.cuh lays out and multiplies its tile.
namespace onnxc::cuda {

// One line of depth for each of the tile's rows and columns, in shared memory.
struct Stage {
  std::byte* rows;
  std::byte* columns;
  uint32_t flip = 0;  // the bits that make signed bytes in the rows unsigned
};

template <int kBlockRows, int kBlockColumns, int kWarpRows, int kWarpColumns, int kWarpsInDepth,
          int kStageCount, int kResidentBlocks = 2, int kWeightCopies = 1>
struct Tiling {
  static constexpr int kRows = kBlockRows;
  static constexpr int kColumns = kBlockColumns;
  static constexpr int kDepthWarps = kWarpsInDepth;
  static constexpr int kSlices = kSlicesPerLine / kDepthWarps;  // of each warp
  static constexpr int kStages = kStageCount;
  static constexpr int kResident = kResidentBlocks;  // that registers must leave room for
  static constexpr int kRowFragments = kWarpRows / 16;
  static constexpr int kColumnFragments = kWarpColumns / 8;
  static constexpr int kWarpsAcross = kColumns / kWarpColumns;
  static constexpr int kWarpsPerSlice = kRows / kWarpRows * kWarpsAcross;
  static constexpr int kThreads = kWarpsPerSlice * kDepthWarps * kWarpSize;
  static constexpr int kRowBytes = kRows * kLineBytes;  // of a stage
  static constexpr int kColumnBytes = kWeightCopies * kColumns * kLineBytes;
  static constexpr int kSharedBytes = kStages * (kRowBytes + kColumnBytes);
  static constexpr int kSumStride = kColumns + 4;  // spreads rows over the banks
  static_assert((kRows + kMaxShares) * kDepthWarps * kSumStride * 4 <= kSharedBytes);

  // All stages' rows come before any columns.
  __device__ static Stage stage(int index) {
    return {ptx::shared_memory() + index * kRowBytes,
            ptx::shared_memory() + kStages * kRowBytes + index * kColumnBytes};
  }

  // This warp's part of the block.
  __device__ static int first_row() {
    return warp_id() % kWarpsPerSlice / kWarpsAcross * kWarpRows;
  }
  __device__ static int first_column() { return warp_id() % kWarpsAcross * kWarpColumns; }
  __device__ static int first_slice() { return kDepthWarps == 1 ? 0 : warp_id() / kWarpsPerSlice; }
};

// Where a stage keeps a chunk. Any eight rows have the same chunk in different banks.
__device__ inline int chunk_at(int row, int chunk) {
  return row * kLineBytes + (chunk ^ (row & 7)) * kChunkBytes;
}

// from + steps * stride, as one multiply-add.
template <class T>
__device__ const T* advanced(const T* from, unsigned steps, unsigned stride) {
  return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(from) +
                                    uint64_t{steps} * static_cast<unsigned>(stride * sizeof(T)));
}

// Where an output pixel's window starts. Coordinates in the padding before the image wrap around,
// and so are past its end.
struct Window {
  __device__ bool reaches(unsigned dy, unsigned dx, unsigned height, unsigned width) const {
    return (y + dy < height) & (x + dx < width);
  }

  unsigned corner;  // counts pixels
  unsigned y;
  unsigned x;
};

template <class T>
__device__ Window window_of(const Product<T>& p, int row) {
  const int image_row = p.output_size[1].quotient(row);
  const int image = p.output_size[0].quotient(image_row);
  const int y = (image_row - image * p.output_size[0].value) * p.strides[0] - p.pads_before[0];
  const int x = (row - image_row * p.output_size[1].value) * p.strides[1] - p.pads_before[1];
  return {(static_cast<unsigned>(image) * p.size[0] + y) * p.size[1] + x,
          row < p.rows ? static_cast<unsigned>(y) : 1U << 31, static_cast<unsigned>(x)};
}

// This block's part of the product.
struct Block {
  int row;
  int column;
  int share;
  int first_line;
  int lines;
};

// The elements of 16 of this warp's rows.
template <class Tile>
__device__ Packet<float, 4> load_left(Stage stage, int slice, int row_fragment = 0) {
  Packet<float, 4> left =
      load_fragment(stage.rows + 16 * row_fragment * kLineBytes +
                    chunk_at(Tile::first_row() + lane_id() % 16, 2 * slice + lane_id() / 16));
#pragma unroll
  for (float& element : left.items)
    element = __uint_as_float(__float_as_uint(element) ^ stage.flip);
  return left;
}

// A warp's sums, by one of the arithmetics of cuda/fragments.cuh.
template <class Arithmetic, class Tile>
struct SliceSums {
  typename Arithmetic::Sum sums[Tile::kRowFragments][Tile::kColumnFragments];

  __device__ void add(Stage stage, int slice) {
    const int lane = lane_id();
    const std::byte* columns =
        stage.columns +
        chunk_at(Tile::first_column() + lane / 16 * 8 + lane % 8, 2 * slice + lane / 8 % 2);
    typename Arithmetic::Right right[Tile::kColumnFragments];
#pragma unroll
    for (int j = 0; j < Tile::kColumnFragments; j += 2) {
      const Packet<float, 4> pair = load_fragment(columns + 8 * j * kLineBytes);
      right[j] = Arithmetic::right(pair.items);
      right[j + 1] = Arithmetic::right(pair.items + 2);
    }
#pragma unroll
    for (int i = 0; i < Tile::kRowFragments; ++i) {
      const auto left = Arithmetic::left(load_left<Tile>(stage, slice, i).items);
#pragma unroll
      for (int j = 0; j < Tile::kColumnFragments; ++j) Arithmetic::add(sums[i][j], left, right[j]);
    }
  }
};

// Float multiply-adds, for which each lane reads the rows and columns of its own sums.
struct Fma;

template <class Tile>
struct SliceSums<Fma, Tile> {
  PlainSum<float> sums[Tile::kRowFragments][Tile::kColumnFragments];

  __device__ void add(Stage stage, int slice) {
#pragma unroll 1
    for (int chunk = 2 * slice; chunk < 2 * slice + 2; ++chunk) {
      const auto load = [&](const std::byte* lines, int line) {
        return *reinterpret_cast<const Packet<float, 4>*>(lines + chunk_at(line, chunk));
      };
      Packet<float, 4> rows[2 * Tile::kRowFragments];
#pragma unroll
      for (int i = 0; i < 2 * Tile::kRowFragments; ++i) {
        rows[i] = load(stage.rows, Tile::first_row() + 8 * i + lane_group());
      }
#pragma unroll
      for (int j = 0; j < 2 * Tile::kColumnFragments; ++j) {
        const Packet<float, 4> column =
            load(stage.columns, Tile::first_column() + j / 2 * 8 + 2 * lane_in_group() + j % 2);
#pragma unroll
        for (int n = 0; n < 8 * Tile::kRowFragments; ++n) {
          const int i = n / 4;
          sums[i / 2][j / 2].totals[i % 2 * 2 + j % 2] +=
              rows[i].items[n % 4] * column.items[n % 4];
        }
      }
    }
  }
};

// What the kernel does with each line. It calls prepare() when this thread's own copies have come,
// and add_line() when all have. That starts a part of a later line's copies after each slice, since
// neither tensor cores nor copies have a long queue.
template <class Arithmetic, class Tile>
struct WarpSums : SliceSums<Arithmetic, Tile> {
  __device__ static void prepare(Stage /*stage*/) {}

  template <class Load>
  __device__ void add_line(Stage stage, const Load& load_part) {
#pragma unroll
    for (int i = 0; i < Tile::kSlices; ++i) {
      this->add(stage, Tile::first_slice() + i * Tile::kDepthWarps);
      load_part(i);
    }
  }

  __device__ auto total(int row_fragment, int j, int i) const {
    return this->sums[row_fragment][j][i];
  }
};

using Tile16x32 = Tiling<16, 32, 16, 32, 4, 6, 5>;
using Tile32x32 = Tiling<32, 32, 32, 32, 4, 6, 4>;
using Tile64x32 = Tiling<64, 32, 32, 32, 4, 5>;
using Tile64x64 = Tiling<64, 64, 32, 32, 2, 4>;
using Tile128x64 = Tiling<128, 64, 64, 32, 1, 3>;
using Tile128x128 = Tiling<128, 128, 64, 64, 1, 3>;

}  // namespace onnxc::cuda
