#pragma once

#include "cuda/convolve_tiles.cuh"

// A convolution as a matrix product whose rows are output pixels and whose depth is the window.
// A block streams its operands through shared memory, one line of depth at a time. Its warps, and
// the blocks of its cluster, may share out the depth, and then add up their sums at the end.
namespace onnxc::cuda {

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

// Out of line, since it is long and most products have none.
__device__ __noinline__ inline float4 bend(Curve curve, float4 x) {
  const auto each = [&](const auto& function) {
    return float4{function(x.x), function(x.y), function(x.z), function(x.w)};
  };
  if (curve == Curve::kSilu) return each([](float v) { return v * scalar::sigmoid(v); });
  return each([](float v) { return v * 0.5F * (erff(v * 0.70710678F) + 1); });
}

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
  using Chunk = Packet<T, kPack>;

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
        *reinterpret_cast<Packet<float, 2>*>(to + 8 * j) = {
            {warp.total(i / 2, j, i % 2 * 2), warp.total(i / 2, j, i % 2 * 2 + 1)}};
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
        const auto* from = reinterpret_cast<const Packet<float, 4>*>(
            partial_sums(share * Tile::kDepthWarps + warp, own) + column_);
#pragma unroll
        for (int quad = 0; quad < kPack / 4; ++quad) {
          const Packet<float, 4> part = from[quad];
#pragma unroll
          for (int i = 0; i < 4; ++i) totals[4 * quad + i] += part.items[i];
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float y =
          totals[i] + scalar::cast<float>(bias.items[i]) + scalar::cast<float>(addend.items[i]);
      const float raised = y < p_.low ? p_.low : y;
      totals[i] = raised > p_.high ? p_.high : raised;
    }
    if (p_.curve != Curve::kNone) {
#pragma unroll
      for (int i = 0; i < kPack; i += 4) {
        float* const quad = totals + i;
        const float4 bent = bend(p_.curve, {quad[0], quad[1], quad[2], quad[3]});
        quad[0] = bent.x;
        quad[1] = bent.y;
        quad[2] = bent.z;
        quad[3] = bent.w;
      }
    }
    const Chunk result = narrowed<T, kPack>(totals);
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
__global__ void __launch_bounds__(Tile::kThreads, Tile::kResident)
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
    sums.prepare(stage(current));
    __syncthreads();
    sums.start(stage(current));
    // Here the address arithmetic overlaps with the tensor cores' work.
    if (line + kAhead < block.lines) {
      loader.load_weights(stage(spare), line + kAhead);
      loader.load_pixels(stage(spare), line + kAhead);
    }
    ptx::end_copy_group();
    sums.finish(stage(current));
    spare = current;
    current = current == kAhead ? 0 : current + 1;
  }
  finisher.run(sums);
}

template <class T, class Arithmetic, class Tile>
constexpr Variant<T> variant(Cost cost) {
  return {convolve_tiles<T, Arithmetic, Tile>,
          Tile::kRows,
          Tile::kColumns,
          Tile::kThreads,
          Tile::kSharedBytes,
          Tile::kResident,
          cost};
}

template <class T>
Variants<T> sixteen_bit_variants() {
  using Arithmetic = SixteenBit<T>;
  static const Variant<T> variants[] = {variant<T, Arithmetic, Tile16x32>({750, 110, 90}),
                                        variant<T, Arithmetic, Tile32x32>({800, 130, 110}),
                                        variant<T, Arithmetic, Tile64x32>({900, 170, 150}),
                                        variant<T, Arithmetic, Tile64x64>({1000, 240, 200}),
                                        variant<T, Arithmetic, Tile128x64>({1600, 420, 320}),
                                        variant<T, Arithmetic, Tile128x128>({2600, 700, 550})};
  return variants;
}

}  // namespace onnxc::cuda
