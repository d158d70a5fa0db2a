#pragma once

#include "cuda/convolve_ending.cuh"
#include "cuda/convolve_tiles.cuh"

// How a block of cuda/convolve_kernel.cuh brings its sums together, and to their places in y.
namespace onnxc::cuda {

// A warp that has the whole depth writes its own sums. Otherwise they meet in shared memory, and
// the blocks of a cluster take the rows in turn.
template <class T, class Tile>
class Finisher {
 public:
  __device__ Finisher(const Product<T>& product, const Block& block)
      : p_(product),
        share_(block.share),
        rows_(min(Tile::kRows, p_.rows - block.row)),
        columns_(p_.columns - block.column),
        first_column_(static_cast<int>(blockIdx.y) * p_.columns + block.column),
        corner_(int64_t{block.row} * p_.y_stride + first_column_) {
    Columns<T>::prepare(p_);
    if constexpr (Tile::kDepthWarps > 1) ptx::keep(share_, rows_, columns_, first_column_, corner_);
  }

  // Starts fetching what will be added, once earlier kernels have written it.
  __device__ void prefetch() {
    if constexpr (Tile::kDepthWarps > 1) {
      load_first_terms();
    } else if (p_.addend != nullptr) {
      constexpr int kLine = kLineBytes / sizeof(T);
      constexpr int kLines = (Tile::kColumns + kLine - 1) / kLine;
#pragma unroll
      for (int first = 0; first < Tile::kRows * kLines; first += Tile::kThreads) {
        const int line = first + static_cast<int>(threadIdx.x);
        const int row = line / kLines * p_.shares.value + share_;
        const int column = line % kLines * kLine;
        if (exists(row, column)) ptx::prefetch(p_.addend + offset_of(row, column));
      }
    }
  }

  template <class Sums>
  __device__ void run(const Sums& warp) {
    if constexpr (Tile::kDepthWarps == 1) {
      if (p_.shares.value == 1 && p_.whole_chunks) return write_own(warp);
    }
    synchronize();
    if constexpr (Tile::kDepthWarps == 1) load_first_terms();
    hand_over(warp);
    synchronize();
    p_.whole_chunks ? write_chunks() : write_elements();
  }

 private:
  using Sum = typename Columns<T>::Sum;
  using Elements = typename Columns<T>::Elements;
  static constexpr int kCount = Columns<T>::kCount;
  static constexpr int kSpan = 4 * kCount;  // of columns, in which each lane has one chunk
  static constexpr int kSpans = Tile::kColumnFragments * 8 / kSpan;
  static constexpr int kChunksPerRow = Tile::kColumns / kCount;
  static constexpr int kRowsAtOnce = Tile::kThreads / kChunksPerRow;

  __device__ void synchronize() const {
    p_.shares.value > 1 ? ptx::sync_cluster() : __syncthreads();
  }

  __device__ bool exists(int row, int column) const { return row < rows_ && column < columns_; }
  __device__ int64_t offset_of(int row, int column) const {
    return corner_ + int64_t{row} * p_.y_stride + column;
  }

  // Where this lane's sums belong: rows are 8 apart.
  __device__ static int lane_row(int i) { return Tile::first_row() + 8 * i + lane_group(); }
  __device__ static int lane_column(int span) {
    return Tile::first_column() + span * kSpan + lane_in_group() * kCount;
  }
  template <class Sums>
  __device__ static Sum lane_sum(const Sums& warp, int i, int span, int k) {
    return warp.total(i / 2, (span * kCount + k) / 2, i % 2 * 2 + k % 2);
  }

  template <class Sums>
  __device__ void write_own(const Sums& warp) const {
    constexpr int kLaneRows = 2 * Tile::kRowFragments;
    constexpr int kLeastAhead =
        std::is_same_v<T, uint8_t> ? 2 : 4;  // bytes have more terms to hold
    constexpr int kAhead = kLaneRows < kLeastAhead ? kLeastAhead : kLaneRows;
    const int rows = rows_ - lane_row(0);
    const int columns = columns_ - lane_column(0);
    const int64_t corner = offset_of(lane_row(0), lane_column(0));
    const auto is_there = [&](int n) {
      return n % kLaneRows * 8 < rows && n / kLaneRows * kSpan < columns;
    };
    const auto offset = [&](int n) {
      return corner + int64_t{p_.y_stride} * (n % kLaneRows * 8) + n / kLaneRows * kSpan;
    };
    // The compiler may not move a load past a store to y, so they are started early here.
    Elements addends[kSpans * kLaneRows];
    Columns<T> terms[kSpans];
#pragma unroll
    for (int n = -kAhead; n < kSpans * kLaneRows; ++n) {
      if (const int next = n + kAhead; next < kSpans * kLaneRows) {
        addends[next] = Elements::template load<true>(p_.addend, offset(next), is_there(next));
        if (next % kLaneRows == 0) {
          terms[next / kLaneRows] = Columns<T>::template load<true>(
              p_, int64_t{first_column_ + lane_column(0)} + next / kLaneRows * kSpan,
              is_there(next));
        }
      }
      if (n < 0) continue;
      Sum sums[kCount];
#pragma unroll
      for (int k = 0; k < kCount; ++k) sums[k] = lane_sum(warp, n % kLaneRows, n / kLaneRows, k);
      terms[n / kLaneRows].template finish<true>(p_, sums, addends[n], offset(n), is_there(n));
    }
  }

  // Part `part` of the sums of row `own` among this block's.
  __device__ Sum* partial_sums(int own, int part) const {
    return reinterpret_cast<Sum*>(ptx::shared_memory()) +
           (part * p_.shares.quotient(Tile::kRows + p_.shares.value - 1) + own) * Tile::kSumStride;
  }

  template <class Sums>
  __device__ void hand_over(const Sums& warp) const {
#pragma unroll
    for (int i = 0; i < 2 * Tile::kRowFragments; ++i) {
      const int own = p_.shares.quotient(lane_row(i));
      const int owner = lane_row(i) - own * p_.shares.value;
      // What other blocks send comes first, and so lies where the stages had their rows.
      const int place = share_ - owner - 1 + (share_ > owner ? 0 : p_.shares.value);
      Sum* to = partial_sums(own, place * Tile::kDepthWarps + Tile::first_slice()) + lane_column(0);
      if (owner != share_) to = ptx::in_block(to, owner);
#pragma unroll
      for (int n = 0; n < kSpans * kCount; n += 4) {
        const auto sum = [&](int k) { return lane_sum(warp, i, n / kCount, n % kCount + k); };
        *reinterpret_cast<std::conditional_t<std::is_same_v<Sum, float>, float4, uint4>*>(
            to + n / kCount * kSpan + n % kCount) = {sum(0), sum(1), sum(2), sum(3)};
      }
    }
  }

  // Each thread finishes the same chunk of a few of its block's rows.
  __device__ static int first_own() { return static_cast<int>(threadIdx.x / kChunksPerRow); }
  __device__ static int own_column() {
    return static_cast<int>(threadIdx.x % kChunksPerRow) * kCount;
  }
  __device__ int row_of(int own) const { return own * p_.shares.value + share_; }

  __device__ Elements addend_of(int own) const {
    return Elements::template load<true>(p_.addend, offset_of(row_of(own), own_column()),
                                         p_.whole_chunks && exists(row_of(own), own_column()));
  }

  __device__ void load_first_terms() {
    terms_ = Columns<T>::template load<true>(p_, first_column_ + own_column(),
                                             p_.whole_chunks && exists(0, own_column()));
    addend_ = addend_of(first_own());
  }

  __device__ void add_up(int own, Sum* sums) const {
#pragma unroll 1
    for (int share = 0; share < p_.shares.value; ++share) {
#pragma unroll
      for (int n = 0; n < Tile::kDepthWarps * kCount; n += 4) {
        const auto part = *reinterpret_cast<const Packet<Sum, 4>*>(
            partial_sums(own, share * Tile::kDepthWarps + n / kCount) + own_column() + n % kCount);
#pragma unroll
        for (int k = 0; k < 4; ++k) sums[n % kCount + k] += part.items[k];
      }
    }
  }

  __device__ void write_chunks() {
#pragma unroll 1
    for (int own = first_own(); exists(row_of(own), own_column()); own += kRowsAtOnce) {
      const Elements next = addend_of(own + kRowsAtOnce);
      Sum sums[kCount] = {};
      add_up(own, sums);
      terms_.template finish<true>(p_, sums, addend_, offset_of(row_of(own), own_column()), kCount);
      addend_ = next;
    }
  }

  __device__ void write_elements() const {
    const int count = columns_ - own_column();
    const auto terms = Columns<T>::template load<false>(p_, first_column_ + own_column(), count);
#pragma unroll 1
    for (int own = first_own(); exists(row_of(own), own_column()); own += kRowsAtOnce) {
      const int64_t offset = offset_of(row_of(own), own_column());
      const auto addend = Elements::template load<false>(p_.addend, offset, count);
      Sum sums[kCount] = {};
      add_up(own, sums);
      terms.template finish<false>(p_, sums, addend, offset, count);
    }
  }

  const Product<T>& p_;
  int share_;
  int rows_;     // of y in this tile
  int columns_;  // of y from this tile on
  int first_column_;
  int64_t corner_;
  Columns<T> terms_;
  Elements addend_;
};

}  // namespace onnxc::cuda
