#pragma once

#include "cuda/convolve_output.cuh"

// A convolution as a matrix product whose rows are output pixels and whose depth is the window.
// A block streams its operands through shared memory, one line of depth at a time. Its warps, and
// the blocks of its cluster, may share out the depth, and then add up their sums at the end.
namespace onnxc::cuda {

// Each thread copies the same chunk of every line, for a few rows and a few columns. The columns
// are dealt, so that each lane ends with whole chunks of y.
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
    columns_left_ = p_.columns - block.column - dealt<kRun>(first);
    weights_ =
        p_.w + (int64_t{blockIdx.y} * p_.columns + block.column + dealt<kRun>(first)) * p_.depth;
#pragma unroll
    for (int i = 0; i < Tile::kRows / kRowsAtOnce; ++i) {
      windows_[i] = window_of(p_, block.row + first + i * kRowsAtOnce);
      ptx::keep(windows_[i].corner, windows_[i].y, windows_[i].x);
    }
    ptx::keep(target_, depth_, columns_left_, weights_);
  }

  // Copies part `part` of kParts. The compiler shares the address arithmetic between parts.
  template <int kParts = 1>
  __device__ void load_weights(Stage stage, int line, int part = 0) const {
    const int k = depth_ + line * kLine;
#pragma unroll
    for (int i = 0; i < Tile::kColumns / kRowsAtOnce; ++i) {
      if (i % kParts != part) continue;
      const int column = dealt<kRun>(i * kRowsAtOnce);
      ptx::start_copy(stage.columns + i * kRowsAtOnce * kLineBytes + target_,
                      advanced(weights_ + k, column, p_.depth),
                      k < p_.depth && column < columns_left_);
    }
  }

  template <int kParts = 1>
  __device__ void load_pixels(Stage stage, int line, int part = 0) const {
    const int k = depth_ + line * kLine;
    const int tap = p_.inputs.quotient(k);
    const int tap_row = p_.window_width.quotient(tap);
    const unsigned dy = static_cast<unsigned>(tap_row) * p_.dilations[0];
    const unsigned dx = (tap - tap_row * p_.window_width.value) * p_.dilations[1];
    const unsigned pixel = dy * p_.size[1] + dx;
    const T* const channel = p_.x + (blockIdx.y * p_.inputs.value + k - tap * p_.inputs.value);
    const unsigned height = k < p_.depth ? p_.size[0] : 0;
#pragma unroll
    for (int i = 0; i < Tile::kRows / kRowsAtOnce; ++i) {
      if (i % kParts != part) continue;
      const Window& window = windows_[i];
      const void* from = advanced(channel, window.corner + pixel, p_.x_stride);
      bool exists = window.reaches(dy, dx, height, p_.size[1]);
      if constexpr (std::is_same_v<T, uint8_t>) {
        from = exists ? from : p_.steps.padding;
        exists |= p_.steps.padding != nullptr && k < p_.depth;  // or all would queue for one line
      }
      ptx::start_copy(stage.rows + i * kRowsAtOnce * kLineBytes + target_, from, exists);
    }
  }

  // Brings the weights of lines [begin, end) into the L2 cache.
  __device__ void prefetch_weights(int begin, int end) const {
    const int chunk = static_cast<int>(threadIdx.x) % kChunksPerLine;
#pragma unroll 1
    for (int line = begin + chunk; line < end; line += kChunksPerLine) {
      const int k = depth_ + line * kLine - chunk * kChunk;
#pragma unroll
      for (int i = 0; i < Tile::kColumns; i += kRowsAtOnce) {
        const int column = dealt<kRun>(i);
        if (column < columns_left_) ptx::prefetch(advanced(weights_ + k, column, p_.depth));
      }
    }
  }

 private:
  static constexpr int kRun = Columns<T>::kCount;
  static constexpr int kRowsAtOnce = Tile::kThreads / kChunksPerLine;

  const Product<T>& p_;
  Window windows_[Tile::kRows / kRowsAtOnce];
  const T* weights_;
  int columns_left_;
  int depth_;
  int target_;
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
    convolve_tiles(const __grid_constant__ Product<T> product, bool is_alongside) {
  constexpr int kAhead = Tile::kStages - 1;
  const Turn turn(is_alongside);
  const Block block = this_block<T, Tile>(product);
  const Loader<T, Tile> loader(product, block);
  Finisher<T, Tile> finisher(product, block);

  if (!product.constant_weights) turn.await();
#pragma unroll 1
  for (int line = 0; line < min(kAhead, block.lines); ++line)
    loader.load_weights(Tile::stage(line), line);
  if (block.row == 0) loader.prefetch_weights(kAhead, block.lines);
  turn.await();
#pragma unroll 1
  for (int line = 0; line < kAhead; ++line) {
    if (line < block.lines) loader.load_pixels(Tile::stage(line), line);
    ptx::end_copy_group();
  }
  finisher.prefetch();

  WarpSums<Arithmetic, Tile> sums;
  int current = 0;
  int spare = kAhead;
  const auto multiply = [&](const auto& load_part) {
    ptx::await_copies<kAhead - 1>();
    Stage stage = Tile::stage(current);
    if constexpr (std::is_same_v<T, uint8_t>)
      stage.flip = FourBytes::flip(product.steps.x_is_signed);
    sums.prepare(stage);
    __syncthreads();
    sums.add_line(stage, load_part);
    ptx::end_copy_group();
    spare = current;
    current = current == kAhead ? 0 : current + 1;
  };
#pragma unroll 1
  for (int line = kAhead; line < block.lines; ++line) {
    multiply([&](int part) {
      loader.template load_weights<Tile::kSlices>(Tile::stage(spare), line, part);
      loader.template load_pixels<Tile::kSlices>(Tile::stage(spare), line, part);
    });
  }
#pragma unroll 1
  for (int line = min(kAhead, block.lines); line > 0; --line) multiply([](int /*part*/) {});
  finisher.run(sums);
}

template <class T, class Arithmetic, class Tile>
constexpr Variant<T> variant(Cost cost, int max_shares = kMaxShares) {
  return {convolve_tiles<T, Arithmetic, Tile>,
          Tile::kRows,
          Tile::kColumns,
          Tile::kThreads,
          Tile::kSharedBytes,
          Tile::kResident,
          max_shares,
          cost};
}

// A line takes as long in 8 bits as in 16.
template <class T, class Arithmetic>
Variants<T> packed_variants() {
  static const Variant<T> variants[] = {
      variant<T, Arithmetic, Tile16x32>({1518, 0, 611, 87, 59}),
      variant<T, Arithmetic, Tile32x32>({1346, 119, 974, 114, 74}),
      variant<T, Arithmetic, Tile64x32>({1166, 360, 1569, 184, 114}),
      variant<T, Arithmetic, Tile64x64>({1228, 457, 1493, 292, 182}),
      variant<T, Arithmetic, Tile128x64>({1810, 0, 1709, 312, 325}),
      variant<T, Arithmetic, Tile128x128>({2904, 148, 2393, 338, 560})};
  return variants;
}

}  // namespace onnxc::cuda
