#pragma once

#include "cuda/convolve_tiles.cuh"

// How a block of cuda/convolve_kernel.cuh turns its sums into y.
namespace onnxc::cuda {

// Abramowitz and Stegun's 7.1.26: half the work of erff(), and more exact than 16 bits need.
__device__ inline float quick_gelu(float x) {
  const float t = ptx::reciprocal(1 + 0.23164189F * fabsf(x));
  const float series =
      t * (0.127414796F +
           t * (-0.142248368F + t * (0.7107068705F + t * (-0.7265760135F + t * 0.5307027145F))));
  const float tail = series * ptx::exp(-0.5F * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

// Out of line, since it is long and most products have none.
template <bool kIs16Bit>
__device__ __noinline__ float4 bend(Curve curve, float4 x) {
  const auto each = [&](const auto& function) {
    return float4{function(x.x), function(x.y), function(x.z), function(x.w)};
  };
  if (curve == Curve::kSilu) return each([](float v) { return __fdividef(v, 1 + __expf(-v)); });
  if (curve == Curve::kHardSwish) {
    return each([](float v) { return v * __saturatef(v * (1.0F / 6) + 0.5F); });
  }
  return each(
      [](float v) { return kIs16Bit ? quick_gelu(v) : v * 0.5F * (erff(v * 0.70710678F) + 1); });
}

// A chunk of y's elements, or of what is added to them.
template <class T>
struct Chunk {
  static constexpr int kCount = kChunkBytes / sizeof(T);

  // Zeros unless `exists` and there is a tensor.
  __device__ static Chunk load(const T* tensor, int64_t offset, bool exists) {
    return {ptx::load(tensor + offset, tensor != nullptr && exists)};
  }

  // The first `count` elements, from any address.
  __device__ static Chunk gather(const T* tensor, int64_t offset, int count) {
    return scalar::bit_cast<Chunk>(
        Packet<T, kCount>::load(tensor + offset, tensor == nullptr ? 0 : count));
  }

  __device__ float operator[](int i) const {
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
    if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(words[i]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000);
    } else {
      const float2 pair = ptx::widen_float16_pair(words[i / 2]);
      return i % 2 == 0 ? pair.x : pair.y;
    }
  }

  __device__ static Chunk finished(const Product<T>& p, float* sums, const Chunk& bias,
                                   const Chunk& addend) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      sums[i] = ptx::clamp(sums[i] + bias[i] + addend[i], p.low, p.high);
    if (p.curve != Curve::kNone) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const float4 bent =
            bend<sizeof(T) == 2>(p.curve, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
        sums[i] = bent.x;
        sums[i + 1] = bent.y;
        sums[i + 2] = bent.z;
        sums[i + 3] = bent.w;
      }
    }
    return {scalar::bit_cast<uint4>(narrowed<T, kCount>(sums))};
  }

  __device__ void store(T* to) const { ptx::store(to, bits); }
  __device__ void scatter(T* to, int count) const {
    scalar::bit_cast<Packet<T, kCount>>(bits).store(to, count);
  }

  uint4 bits;
};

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
    if constexpr (Tile::kDepthWarps > 1) ptx::keep(share_, rows_, columns_, first_column_, corner_);
  }

  // Starts fetching what will be added, once earlier kernels have written it.
  __device__ void prefetch() {
    if constexpr (Tile::kDepthWarps > 1) {
      load_first_terms();
    } else if (p_.addend != nullptr) {
      constexpr int kLine = kLineBytes / sizeof(T);
      constexpr int kLines = Tile::kColumns / kLine;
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
  static constexpr int kCount = Chunk<T>::kCount;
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
  __device__ static float lane_sum(const Sums& warp, int i, int span, int k) {
    return warp.total(i / 2, (span * kCount + k) / 2, i % 2 * 2 + k % 2);
  }

  template <class Sums>
  __device__ void write_own(const Sums& warp) const {
    constexpr int kLaneRows = 2 * Tile::kRowFragments;
    constexpr int kAhead = kSpans * kLaneRows < 4 ? kSpans * kLaneRows
                           : kLaneRows < 4        ? 4
                                                  : kLaneRows;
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
    Chunk<T> addends[kSpans * kLaneRows];
    Chunk<T> biases[kSpans];
#pragma unroll
    for (int n = -kAhead; n < kSpans * kLaneRows; ++n) {
      if (const int next = n + kAhead; next < kSpans * kLaneRows) {
        addends[next] = Chunk<T>::load(p_.addend, offset(next), is_there(next));
        if (next % kLaneRows == 0) {
          biases[next / kLaneRows] = Chunk<T>::load(
              p_.bias, int64_t{first_column_ + lane_column(0)} + next / kLaneRows * kSpan,
              is_there(next));
        }
      }
      if (n < 0) continue;
      float sums[kCount];
#pragma unroll
      for (int k = 0; k < kCount; ++k) sums[k] = lane_sum(warp, n % kLaneRows, n / kLaneRows, k);
      const auto result = Chunk<T>::finished(p_, sums, biases[n / kLaneRows], addends[n]);
      if (is_there(n)) result.store(p_.y + offset(n));
    }
  }

  // Part `part` of the sums of row `own` among this block's.
  __device__ float* partial_sums(int own, int part) const {
    return reinterpret_cast<float*>(ptx::shared_memory()) +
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
      float* to =
          partial_sums(own, place * Tile::kDepthWarps + Tile::first_slice()) + lane_column(0);
      if (owner != share_) to = ptx::in_block(to, owner);
#pragma unroll
      for (int n = 0; n < kSpans * kCount; n += 4) {
        const auto sum = [&](int k) { return lane_sum(warp, i, n / kCount, n % kCount + k); };
        *reinterpret_cast<float4*>(to + n / kCount * kSpan + n % kCount) = {sum(0), sum(1), sum(2),
                                                                            sum(3)};
      }
    }
  }

  // Each thread finishes the same chunk of a few of its block's rows.
  __device__ static int first_own() { return static_cast<int>(threadIdx.x / kChunksPerRow); }
  __device__ static int own_column() {
    return static_cast<int>(threadIdx.x % kChunksPerRow) * kCount;
  }
  __device__ int row_of(int own) const { return own * p_.shares.value + share_; }

  __device__ Chunk<T> addend_of(int own) const {
    return Chunk<T>::load(p_.addend, offset_of(row_of(own), own_column()),
                          p_.whole_chunks && exists(row_of(own), own_column()));
  }

  __device__ void load_first_terms() {
    bias_ = Chunk<T>::load(p_.bias, first_column_ + own_column(),
                           p_.whole_chunks && exists(0, own_column()));
    addend_ = addend_of(first_own());
  }

  __device__ void add_up(int own, float* sums) const {
#pragma unroll 1
    for (int share = 0; share < p_.shares.value; ++share) {
#pragma unroll
      for (int n = 0; n < Tile::kDepthWarps * kCount; n += 4) {
        const auto part = *reinterpret_cast<const Packet<float, 4>*>(
            partial_sums(own, share * Tile::kDepthWarps + n / kCount) + own_column() + n % kCount);
#pragma unroll
        for (int k = 0; k < 4; ++k) sums[n % kCount + k] += part.items[k];
      }
    }
  }

  __device__ void write_chunks() {
#pragma unroll 1
    for (int own = first_own(); exists(row_of(own), own_column()); own += kRowsAtOnce) {
      const Chunk<T> next = addend_of(own + kRowsAtOnce);
      float sums[kCount] = {};
      add_up(own, sums);
      Chunk<T>::finished(p_, sums, bias_, addend_)
          .store(p_.y + offset_of(row_of(own), own_column()));
      addend_ = next;
    }
  }

  __device__ void write_elements() const {
    const int count = columns_ - own_column();
    const Chunk<T> bias = Chunk<T>::gather(p_.bias, first_column_ + own_column(), count);
#pragma unroll 1
    for (int own = first_own(); exists(row_of(own), own_column()); own += kRowsAtOnce) {
      const int64_t offset = offset_of(row_of(own), own_column());
      const Chunk<T> addend = Chunk<T>::gather(p_.addend, offset, count);
      float sums[kCount] = {};
      add_up(own, sums);
      Chunk<T>::finished(p_, sums, bias, addend).scatter(p_.y + offset, count);
    }
  }

  const Product<T>& p_;
  int share_;
  int rows_;     // of y in this tile
  int columns_;  // of y from this tile on
  int first_column_;
  int64_t corner_;
  Chunk<T> bias_;
  Chunk<T> addend_;
};

}  // namespace onnxc::cuda
