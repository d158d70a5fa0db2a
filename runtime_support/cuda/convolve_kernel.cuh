#pragma once

#include <bit>

#include "cuda/fragments.cuh"
#include "onnxc/cuda/products.cuh"

// A convolution as a matrix product whose rows are output pixels and whose depth is the window.
// A block streams its operands through shared memory, one line of depth at a time. Its warps, and
// the blocks of its cluster, may share out the depth, and then add up their sums at the end.
namespace onnxc::cuda {

// Divides numbers below 2^31 by multiplying.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int divisor) : value(divisor), shift(std::bit_width(divisor - 1U)) {
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }
  __device__ int quotient(int x) const {
    return static_cast<int>((__umulhi(x, multiplier) + x) >> shift);
  }

  int value;
  int shift;
  uint32_t multiplier;
};

template <class T>
struct Product {
  const T* x;
  const T* w;
  const T* bias;
  const T* addend;
  T* y;
  float low;
  float high;
  bool constant_weights;
  bool whole_packs;  // y, addend and bias can be reached 16 bytes at a time
  int rows;
  int columns;  // per group, as are `depth` and `inputs`
  int depth;
  int x_stride;  // from one pixel to the next
  int y_stride;
  int size[2];
  int strides[2];
  int dilations[2];
  int pads_before[2];
  Divisor output_size[2];
  Divisor inputs;
  Divisor window_width;
  Divisor column_tiles;
  Divisor shares;  // blocks per cluster
  int lines_per_share;
};

inline constexpr int kLineBytes = 128;
inline constexpr int kChunksPerLine = kLineBytes / kChunkBytes;
inline constexpr int kSlicesPerLine = 4;  // a slice is the depth of one tensor-core product
inline constexpr int kMaxShares = 8;

template <int kBlockRows, int kBlockColumns, int kWarpRows, int kWarpColumns, int kWarpsInDepth,
          int kStageCount>
struct Tiling {
  static constexpr int kRows = kBlockRows;
  static constexpr int kColumns = kBlockColumns;
  static constexpr int kDepthWarps = kWarpsInDepth;
  static constexpr int kStages = kStageCount;
  static constexpr int kRowFragments = kWarpRows / 16;
  static constexpr int kColumnFragments = kWarpColumns / 8;
  static constexpr int kWarpsAcross = kColumns / kWarpColumns;
  static constexpr int kWarpsPerSlice = kRows / kWarpRows * kWarpsAcross;
  static constexpr int kThreads = kWarpsPerSlice * kDepthWarps * kWarpSize;
  static constexpr int kStageBytes = (kRows + kColumns) * kLineBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static constexpr int kSumStride = kColumns + 8;  // spreads rows over the banks
  static_assert((kRows + kMaxShares) * kDepthWarps * kSumStride * 4 <= kSharedBytes);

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

// This block's part of the product.
struct Block {
  int row;
  int column;
  int share;
  int first_line;
  int lines;
};

// Each thread copies the same chunk of every line, for a few rows and a few columns.
template <class T, class Tile>
class Loader {
 public:
  static constexpr int kChunk = kChunkBytes / sizeof(T);
  static constexpr int kLine = kLineBytes / sizeof(T);

  __device__ Loader(const Product<T>& product, const Block& block) : p_(product) {
    const int first = static_cast<int>(threadIdx.x) / kChunksPerLine;
    const int chunk = static_cast<int>(threadIdx.x) % kChunksPerLine;
    target_ = chunk_at(first, chunk);
    depth_ = block.first_line * kLine + chunk * kChunk;
    columns_left_ = p_.columns - block.column - first;
    weights_ = p_.w + (int64_t{blockIdx.y} * p_.columns + block.column + first) * p_.depth;
#pragma unroll
    for (int i = 0; i < Tile::kRows / kRowsAtOnce; ++i) {
      windows_[i] = window_of(block.row + first + i * kRowsAtOnce);
    }
  }

  __device__ void load_weights(std::byte* stage, int line) const {
    const int k = depth_ + line * kLine;
#pragma unroll
    for (int column = 0; column < Tile::kColumns; column += kRowsAtOnce) {
      ptx::start_copy(stage + (Tile::kRows + column) * kLineBytes + target_,
                      weights_ + int64_t{column} * p_.depth + k,
                      k < p_.depth && column < columns_left_);
    }
  }

  __device__ void load_pixels(std::byte* stage, int line) const {
    const int k = depth_ + line * kLine;
    const int tap = p_.inputs.quotient(k);
    const int tap_row = p_.window_width.quotient(tap);
    const unsigned dy = static_cast<unsigned>(tap_row) * p_.dilations[0];
    const unsigned dx = (tap - tap_row * p_.window_width.value) * p_.dilations[1];
    const int64_t offset =
        (int64_t{dy} * p_.size[1] + dx) * p_.x_stride + (k - tap * p_.inputs.value);
    const unsigned height = k < p_.depth ? p_.size[0] : 0;
#pragma unroll
    for (int i = 0; i < Tile::kRows / kRowsAtOnce; ++i) {
      const Window& window = windows_[i];
      ptx::start_copy(stage + i * kRowsAtOnce * kLineBytes + target_, window.corner + offset,
                      window.y + dy < height && window.x + dx < static_cast<unsigned>(p_.size[1]));
    }
  }

  // Brings the weights of lines [begin, end) into the L2 cache.
  __device__ void prefetch_weights(int begin, int end) const {
    const int chunk = static_cast<int>(threadIdx.x) % kChunksPerLine;
    for (int line = begin + chunk; line < end; line += kChunksPerLine) {
      const int k = depth_ + line * kLine - chunk * kChunk;
      for (int column = 0; column < min(Tile::kColumns, columns_left_); column += kRowsAtOnce) {
        ptx::prefetch(weights_ + int64_t{column} * p_.depth + k);
      }
    }
  }

 private:
  static constexpr int kRowsAtOnce = Tile::kThreads / kChunksPerLine;

  // Coordinates in the padding before the image wrap around, and so are past its end.
  struct Window {
    const T* corner;
    unsigned y;
    unsigned x;
  };

  __device__ Window window_of(int row) const {
    const int image_row = p_.output_size[1].quotient(row);
    const int image = p_.output_size[0].quotient(image_row);
    const int y = (image_row - image * p_.output_size[0].value) * p_.strides[0] - p_.pads_before[0];
    const int x = (row - image_row * p_.output_size[1].value) * p_.strides[1] - p_.pads_before[1];
    const int64_t pixel = (int64_t{image} * p_.size[0] + y) * p_.size[1] + x;
    return {p_.x + pixel * p_.x_stride + blockIdx.y * p_.inputs.value,
            row < p_.rows ? static_cast<unsigned>(y) : 1U << 31, static_cast<unsigned>(x)};
  }

  const Product<T>& p_;
  Window windows_[Tile::kRows / kRowsAtOnce];
  const T* weights_;
  int columns_left_;
  int depth_;
  int target_;
};

// A warp's sums, by one of the arithmetics of cuda/fragments.cuh.
template <class Arithmetic, class Tile>
struct WarpSums {
  typename Arithmetic::Sum sums[Tile::kRowFragments][Tile::kColumnFragments];

  __device__ static Pack<float, 4> load(const std::byte* row) {
    uint32_t words[4];
    ptx::load_matrices(words, row);
    return {{__uint_as_float(words[0]), __uint_as_float(words[1]), __uint_as_float(words[2]),
             __uint_as_float(words[3])}};
  }

  __device__ void add(const std::byte* stage, int slice) {
    const int lane = lane_id();
    const std::byte* rows = stage + chunk_at(Tile::first_row() + lane % 16, 2 * slice + lane / 16);
    const std::byte* columns =
        stage + chunk_at(Tile::kRows + Tile::first_column() + lane / 16 * 8 + lane % 8,
                         2 * slice + lane / 8 % 2);
    typename Arithmetic::Right right[Tile::kColumnFragments];
#pragma unroll
    for (int j = 0; j < Tile::kColumnFragments; j += 2) {
      const Pack<float, 4> pair = load(columns + 8 * j * kLineBytes);
      right[j] = Arithmetic::right(pair.items);
      right[j + 1] = Arithmetic::right(pair.items + 2);
    }
#pragma unroll
    for (int i = 0; i < Tile::kRowFragments; ++i) {
      const auto left = Arithmetic::left(load(rows + 16 * i * kLineBytes).items);
#pragma unroll
      for (int j = 0; j < Tile::kColumnFragments; ++j) Arithmetic::add(sums[i][j], left, right[j]);
    }
  }
};

// Float multiply-adds, for which each lane reads the rows and columns of its own sums.
struct Fma;

template <class Tile>
struct WarpSums<Fma, Tile> {
  PlainSum<float> sums[Tile::kRowFragments][Tile::kColumnFragments];

  __device__ void add(const std::byte* stage, int slice) {
#pragma unroll 1
    for (int chunk = 2 * slice; chunk < 2 * slice + 2; ++chunk) {
      const auto load = [&](int row) {
        return *reinterpret_cast<const Pack<float, 4>*>(stage + chunk_at(row, chunk));
      };
      Pack<float, 4> rows[2 * Tile::kRowFragments];
#pragma unroll
      for (int i = 0; i < 2 * Tile::kRowFragments; ++i) {
        rows[i] = load(Tile::first_row() + 8 * i + lane_group());
      }
#pragma unroll
      for (int j = 0; j < 2 * Tile::kColumnFragments; ++j) {
        const Pack<float, 4> column =
            load(Tile::kRows + Tile::first_column() + j / 2 * 8 + 2 * lane_in_group() + j % 2);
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

// Adds up the warps' sums and writes y. The blocks of a cluster take the rows in turn.
template <class T, class Tile>
class Finisher {
 public:
  __device__ Finisher(const Product<T>& product, const Block& block)
      : p_(product),
        block_(block),
        own_rows_(p_.shares.quotient(Tile::kRows + p_.shares.value - 1)),
        first_(static_cast<int>(threadIdx.x) / kPacksPerRow),
        column_(static_cast<int>(threadIdx.x) % kPacksPerRow * kPack),
        y_column_(static_cast<int>(blockIdx.y) * p_.columns + block.column + column_) {}

  __device__ void prefetch_addend() const {
    if (p_.addend == nullptr || column_ * sizeof(T) % kLineBytes != 0) return;
    for (int own = first_; count_in(own) > 0; own += kRowsAtOnce) {
      ptx::prefetch(p_.addend + offset_of(own));
    }
  }

  template <class Sums>
  __device__ void run(const Sums& warp) {
    const Chunk bias =
        Chunk::load(p_.bias + y_column_, p_.bias == nullptr ? 0 : count_in(first_), p_.whole_packs);
    Chunk addends[kBatch];
    load_addends(first_, addends);
    synchronize();
    hand_over(warp);
    synchronize();
    for (int own = first_; own < own_rows_; own += kBatch * kRowsAtOnce) {
      Chunk next[kBatch];
      if (kHasMoreBatches) load_addends(own + kBatch * kRowsAtOnce, next);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        finish(own + i * kRowsAtOnce, bias, addends[i]);
        if (kHasMoreBatches) addends[i] = next[i];
      }
    }
  }

 private:
  static constexpr int kPack = kChunkBytes / sizeof(T);
  static constexpr int kPacksPerRow = Tile::kColumns / kPack;
  static constexpr int kRowsAtOnce = Tile::kThreads / kPacksPerRow;
  static constexpr int kPasses = (Tile::kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  static constexpr int kBatch = kPasses < 4 ? kPasses : 4;
  static constexpr bool kHasMoreBatches = kPasses > kBatch;
  using Chunk = Pack<T, kPack>;

  __device__ int row_of(int own) const { return own * p_.shares.value + block_.share; }
  __device__ int64_t offset_of(int own) const {
    return int64_t{block_.row + row_of(own)} * p_.y_stride + y_column_;
  }
  // How many columns of y there are from this thread's first on; 0 past the last row.
  __device__ int count_in(int own) const {
    const bool exists = row_of(own) < min(Tile::kRows, p_.rows - block_.row);
    return exists ? p_.columns - block_.column - column_ : 0;
  }
  __device__ float* partial_sums(int part, int own) const {
    return reinterpret_cast<float*>(ptx::shared_memory()) +
           (part * own_rows_ + own) * Tile::kSumStride;
  }

  __device__ void synchronize() const {
    if (p_.shares.value > 1) {
      ptx::sync_cluster();
    } else {
      __syncthreads();
    }
  }

  __device__ void load_addends(int first, Chunk* addends) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int own = first + i * kRowsAtOnce;
      addends[i] = Chunk::load(p_.addend + offset_of(own), p_.addend == nullptr ? 0 : count_in(own),
                               p_.whole_packs);
    }
  }

  template <class Sums>
  __device__ void hand_over(const Sums& warp) const {
#pragma unroll
    for (int i = 0; i < 2 * Tile::kRowFragments; ++i) {
      const int row = Tile::first_row() + 8 * i + lane_group();
      const int own = p_.shares.quotient(row);
      float* to = partial_sums(block_.share * Tile::kDepthWarps + Tile::first_slice(), own) +
                  Tile::first_column() + 2 * lane_in_group();
      if (p_.shares.value > 1) to = ptx::in_block(to, row - own * p_.shares.value);
#pragma unroll
      for (int j = 0; j < Tile::kColumnFragments; ++j) {
        const auto& sum = warp.sums[i / 2][j];
        *reinterpret_cast<Pack<float, 2>*>(to + 8 * j) = {{sum[i % 2 * 2], sum[i % 2 * 2 + 1]}};
      }
    }
  }

  __device__ void finish(int own, const Chunk& bias, const Chunk& addend) const {
    const int count = count_in(own);
    if (count <= 0) return;
    float totals[kPack] = {};
#pragma unroll 1
    for (int share = 0; share < p_.shares.value; ++share) {
#pragma unroll
      for (int warp = 0; warp < Tile::kDepthWarps; ++warp) {
        const auto* from = reinterpret_cast<const Pack<float, 4>*>(
            partial_sums(share * Tile::kDepthWarps + warp, own) + column_);
#pragma unroll
        for (int quad = 0; quad < kPack / 4; ++quad) {
          const Pack<float, 4> part = from[quad];
#pragma unroll
          for (int i = 0; i < 4; ++i) totals[4 * quad + i] += part.items[i];
        }
      }
    }
    Chunk result;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float y =
          totals[i] + scalar::cast<float>(bias.items[i]) + scalar::cast<float>(addend.items[i]);
      const float raised = y < p_.low ? p_.low : y;
      result.items[i] = scalar::cast<T>(raised > p_.high ? p_.high : raised);
    }
    result.store(p_.y + offset_of(own), count, p_.whole_packs);
  }

  const Product<T>& p_;
  const Block& block_;
  int own_rows_;
  int first_;
  int column_;
  int y_column_;
};

template <class T, class Tile>
__device__ Block this_block(const Product<T>& p) {
  constexpr int kLine = Loader<T, Tile>::kLine;
  const int tile = p.shares.quotient(static_cast<int>(blockIdx.x));
  const int share = static_cast<int>(blockIdx.x) - tile * p.shares.value;
  const int row_tile = p.column_tiles.quotient(tile);
  const int first_line = share * p.lines_per_share;
  return {row_tile * Tile::kRows, (tile - row_tile * p.column_tiles.value) * Tile::kColumns, share,
          first_line, min(p.lines_per_share, (p.depth + kLine - 1) / kLine - first_line)};
}

template <class T, class Arithmetic, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, 2)
    convolve_tiles(const __grid_constant__ Product<T> product) {
  constexpr int kAhead = Tile::kStages - 1;
  const auto stage = [](int index) { return ptx::shared_memory() + index * Tile::kStageBytes; };
  const Block block = this_block<T, Tile>(product);
  const Loader<T, Tile> loader(product, block);
  Finisher<T, Tile> finisher(product, block);

  if (!product.constant_weights) await_predecessors();
#pragma unroll 1
  for (int line = 0; line < min(kAhead, block.lines); ++line)
    loader.load_weights(stage(line), line);
  if (block.row == 0) loader.prefetch_weights(kAhead, block.lines);
  await_predecessors();
#pragma unroll 1
  for (int line = 0; line < kAhead; ++line) {
    if (line < block.lines) loader.load_pixels(stage(line), line);
    ptx::end_copy_group();
  }
  finisher.prefetch_addend();

  WarpSums<Arithmetic, Tile> sums;
#pragma unroll 1
  for (int line = 0, current = 0, spare = kAhead; line < block.lines; ++line) {
    ptx::await_copies<kAhead - 1>();
    __syncthreads();
    sums.add(stage(current), Tile::first_slice());
    // Here the address arithmetic overlaps with the tensor cores' work.
    if (line + kAhead < block.lines) {
      loader.load_weights(stage(spare), line + kAhead);
      loader.load_pixels(stage(spare), line + kAhead);
    }
    ptx::end_copy_group();
#pragma unroll
    for (int slice = Tile::kDepthWarps; slice < kSlicesPerLine; slice += Tile::kDepthWarps) {
      sums.add(stage(current), Tile::first_slice() + slice);
    }
    spare = current;
    current = current == kAhead ? 0 : current + 1;
  }
  finisher.run(sums);
}

}  // namespace onnxc::cuda
