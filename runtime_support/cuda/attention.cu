// Attention that never stores its scores. A warp takes 16 queries through its share of the keys,
// rescaling its sums whenever a larger score turns up; the block then merges its warps' results.
// Keys and values stream through two stages of shared memory.

#include <algorithm>
#include <utility>

#include "cuda/dense_copy.cuh"
#include "cuda/divisor.h"
#include "cuda/few_queries.cuh"
#include "cuda/fragments.cuh"
#include "onnxc/cuda/products.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kQueries = 16;  // per warp
constexpr int kKeyTiles = 4;  // of 8 keys, per round
constexpr int kKeysPerRound = 8 * kKeyTiles;
constexpr int kKeysPerLane = 2 * kKeyTiles;  // which dealt() makes adjacent
constexpr size_t kRoomyStageBytes = 64 << 10;

struct Division {
  int key_shift = 0;  // 2 to this power warps share each query's keys
  int rounds = 1;     // that each warp makes in a stage
  int block_queries = kWarps * kQueries;
  bool loads_ahead;  // into a second stage
  Divisor query_blocks;
  Divisor heads;
  bool whole_bias;  // it can be read 16 bytes at a time
  bool whole_y;     // and this four numbers at a time

  ONNXC_HOST_DEVICE int query_span() const { return kWarps * kQueries >> key_shift; }
  ONNXC_HOST_DEVICE int round_keys() const { return kKeysPerRound << key_shift; }
  ONNXC_HOST_DEVICE int stage_keys() const { return rounds * round_keys(); }
};

// What a warp has found for one query.
template <int kWidth>
struct alignas(16) Partial {
  float sums[kWidth];
  float largest;
  float weight;
};

// Shared memory holds the block's queries, then each stage's keys and values. kWidth covers
// key_width and value_width, and the padding spreads rows over the banks.
template <class T, int kWidth>
struct alignas(16) Row {
  static constexpr int kChunk = kChunkBytes / sizeof(T);
  static constexpr int kChunks = kWidth / kChunk;
  T numbers[kWidth + kChunk];

  // Starts copying `count` rows, and zeros for those from `existing` on.
  template <bool kDealt>
  __device__ static void load(Row* to, int count, const T* from, int64_t stride, int existing,
                              int64_t width) {
    const int position = static_cast<int>(threadIdx.x % kChunks) * kChunk;
    const int limit = position < width ? existing : 0;
#pragma unroll 1
    for (int first = static_cast<int>(threadIdx.x / kChunks); first < kKeysPerRound;
         first += kThreads / kChunks) {
      int source = kDealt ? dealt<kKeysPerLane>(first) : first;
      const T* chunk = from + position + source * stride;
#pragma unroll 1
      for (int row = first; row < count; row += kKeysPerRound) {
        ptx::start_copy(to[row].numbers + position, chunk, source < limit);
        source += kKeysPerRound;
        chunk += kKeysPerRound * stride;
      }
    }
  }
};

// Pairs are for queries g and g + 8.
template <class T, class Arithmetic, int kWidth>
class QueryWarp {
 public:
  using Rows = const Row<T, kWidth>*;

  __device__ QueryWarp(const Attention<T>& attention, int64_t bias_offset, int first_query)
      : p_(attention) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query =
          min(first_query + lane_group() + 8 * half, static_cast<int>(p_.queries) - 1);
      bias_[half] = p_.bias.data + bias_offset + query * p_.bias.strides[2];
    }
  }

  // Starts the scores of a round at their bias, or at minus infinity past the last key.
  __device__ void load_bias(int first_key, int keys, bool whole) {
    const int key = first_key + kKeysPerLane * lane_in_group();
    if (whole && first_key + kKeysPerRound <= keys) {
#pragma unroll
      for (int n = 0; n < kKeysPerLane / 2; ++n) {
        const auto quad = scalar::bit_cast<Packet<float, 4>>(
            ptx::load(bias_[n % 2] + key + n / 2 * 4, p_.bias.data != nullptr));
#pragma unroll
        for (int i = 0; i < 4; ++i) scores_[n % 2][n / 2 * 4 + i] = quad.items[i];
      }
      return;
    }
    const int count = keys - key;
#pragma unroll
    for (int n = 0; n < 2 * kKeysPerLane; ++n) {
      float& score = scores_[n % 2][n / 2];
      score = n / 2 < count ? 0 : -INFINITY;
      if (n / 2 < count && p_.bias.data != nullptr) score = (bias_[n % 2] + key)[n / 2];
    }
  }

  __device__ void attend_to(Rows queries, Rows keys, Rows values) {
    score(queries, keys);
    normalize();
#pragma unroll
    for (int tile = 0; tile < kWidth / 8; tile += 2) add_values(values, tile);
  }

  __device__ void publish(Partial<kWidth>* partials) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Partial<kWidth>& partial = partials[lane_group() + 8 * half];
      float weight = weight_[half];
      weight += __shfl_xor_sync(kWholeWarp, weight, 1);
      weight += __shfl_xor_sync(kWholeWarp, weight, 2);
      if (lane_in_group() == 0) {
        partial.largest = largest_[half];
        partial.weight = weight;
      }
#pragma unroll
      for (int tile = 0; tile < kWidth / 8; ++tile) {
        reinterpret_cast<float2*>(partial.sums)[4 * tile + lane_in_group()] = {
            sums_[tile][2 * half], sums_[tile][2 * half + 1]};
      }
    }
  }

 private:
  static constexpr int kChunk = Row<T, kWidth>::kChunk;

  __device__ void score(Rows queries, Rows keys) {
    const int lane = lane_id();
    const T* query = queries[lane % 16].numbers + lane / 16 * kChunk;
    const T* key = keys[lane / 16 * 8 + lane % 8].numbers + lane / 8 % 2 * kChunk;
    typename Arithmetic::Sum products[kKeyTiles];
#pragma unroll
    for (int depth = 0; depth < kWidth; depth += 2 * kChunk) {
      const auto left = Arithmetic::left(load_fragment(query + depth).items);
#pragma unroll
      for (int tile = 0; tile < kKeyTiles; tile += 2) {
        const Packet<float, 4> pair = load_fragment(key + 8 * tile * (kWidth + kChunk) + depth);
        Arithmetic::add(products[tile], left, Arithmetic::right(pair.items));
        Arithmetic::add(products[tile + 1], left, Arithmetic::right(pair.items + 2));
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * kKeyTiles; ++n) {
      scores_[n % 4 / 2][n / 4 * 2 + n % 2] += products[n / 4][n % 4] * p_.scale;
    }
  }

  // Turns scores into weights, and brings the sums so far to the same scale.
  __device__ void normalize() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float largest = largest_[half];
#pragma unroll
      for (const float score : scores_[half]) largest = fmaxf(largest, score);
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));
      rescale_[half] = weight_of(largest_[half], largest);
      largest_[half] = largest;
      weight_[half] *= rescale_[half];
#pragma unroll
      for (float& score : scores_[half]) {
        score = weight_of(score, largest);
        weight_[half] += score;
      }
    }
  }

  // For two tiles of 8 values.
  __device__ void add_values(Rows values, int tile) {
    typename Arithmetic::Sum products[2];
#pragma unroll
    for (int key = 0; key < kKeysPerLane; key += 4) {
      const typename Deep<Arithmetic>::Left left(narrowed<T, 4>(scores_[0] + key),
                                                 narrowed<T, 4>(scores_[1] + key));
      Packet<T, 4> right[2];
      load_columns(values + 4 * key, 8 * tile, right);
      Deep<Arithmetic>::add(products[0], left, right[0]);
      Deep<Arithmetic>::add(products[1], left, right[1]);
    }
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      float& sum = sums_[tile + n / 4][n % 4];
      sum = sum * rescale_[n % 4 / 2] + products[n / 4][n % 4];
    }
  }

  // Rows 2t, 2t + 1, 2t + 8 and 2t + 9, of columns g and g + 8 from `first` on.
  __device__ static void load_columns(Rows rows, int first, Packet<T, 4>* columns) {
    if constexpr (sizeof(T) == 2) {
      uint32_t words[4];
      ptx::load_transposed(words, rows[lane_id() % 16].numbers + first + lane_id() / 16 * 8);
      columns[0] = scalar::bit_cast<Packet<T, 4>>(uint2{words[0], words[1]});
      columns[1] = scalar::bit_cast<Packet<T, 4>>(uint2{words[2], words[3]});
    } else {
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        columns[n / 4].items[n % 4] = rows[2 * lane_in_group() + n % 2 + n % 4 / 2 * 8]
                                          .numbers[first + n / 4 * 8 + lane_group()];
      }
    }
  }

  const Attention<T>& p_;
  const float* bias_[2];
  float scores_[2][kKeysPerLane];
  float largest_[2] = {-INFINITY, -INFINITY};
  float rescale_[2];
  float weight_[2] = {};  // of this lane's keys
  float sums_[kWidth / 8][4] = {};
};

// Four of a query's results, from `count` partials that are `step` apart.
template <int kWidth>
__device__ Packet<float, 4> merged(const Partial<kWidth>* partials, int count, int step,
                                   int position, bool zeroes_nan) {
  float largest = -INFINITY;
#pragma unroll
  for (int i = 0; i < kWarps; ++i) {
    if (i < count) largest = fmaxf(largest, partials[i * step].largest);
  }
  float weight = 0;
  Packet<float, 4> sums{};
#pragma unroll
  for (int i = 0; i < kWarps && i < count; ++i) {
    const Partial<kWidth>& partial = partials[i * step];
    const float rescale = weight_of(partial.largest, largest);
    weight += rescale * partial.weight;
    const auto part = *reinterpret_cast<const Packet<float, 4>*>(partial.sums + position);
#pragma unroll
    for (int k = 0; k < 4; ++k) sums.items[k] += rescale * part.items[k];
  }
  const bool is_void = zeroes_nan && !(weight > 0);
#pragma unroll
  for (float& sum : sums.items) sum = is_void ? 0 : __fdividef(sum, weight);
  return sums;
}

template <class T, int kWidth>
__device__ void write_results(const Attention<T>& p, const Division& division, int queries,
                              bool zeroes_nan, T* y) {
  const auto* const partials = reinterpret_cast<const Partial<kWidth>*>(ptx::shared_memory());
  const int position = static_cast<int>(threadIdx.x % (kWidth / 4)) * 4;
  const int count = static_cast<int>(p.value_width) - position;
#pragma unroll 1
  for (int row = static_cast<int>(threadIdx.x / (kWidth / 4)); row < queries && count > 0;
       row += kThreads / (kWidth / 4)) {
    const auto results = narrowed<T, 4>(
        merged(partials + row, 1 << division.key_shift, division.query_span(), position, zeroes_nan)
            .items);
    T* const to = y + row * (p.heads * p.value_width) + position;
    if (division.whole_y) {
      ptx::store(to, scalar::bit_cast<std::conditional_t<sizeof(T) == 4, uint4, uint2>>(results));
    } else {
      results.store(to, count);
    }
  }
}

template <class T, class Arithmetic, int kWidth>
__global__ void __launch_bounds__(kThreads)
    attend_queries(const __grid_constant__ Attention<T> p,
                   const __grid_constant__ Division division, bool is_alongside) {
  using Rows = Row<T, kWidth>;
  const Turn turn(is_alongside);
  const int matrix = division.query_blocks.quotient(static_cast<int>(blockIdx.x));
  const int entry = division.heads.quotient(matrix);
  const int head = matrix - entry * division.heads.value;
  const auto offset_in = [&](const auto& operand) {
    return entry * operand.strides[0] + head * operand.strides[1];
  };
  const int first_query = (static_cast<int>(blockIdx.x) - matrix * division.query_blocks.value) *
                          division.block_queries;
  const int queries = min(division.block_queries, static_cast<int>(p.queries) - first_query);
  const int own_query = warp_id() * kQueries & (division.query_span() - 1);
  const int own_key = (warp_id() << division.key_shift) / kWarps * kKeysPerRound;
  const int stage_keys = division.stage_keys();
  auto* const query_rows = reinterpret_cast<Rows*>(ptx::shared_memory());
  const auto stage = [&](int side) {
    return query_rows + division.block_queries + (division.loads_ahead ? 2 * stage_keys * side : 0);
  };
  const T* const q = p.q.data + offset_in(p.q) + first_query * p.q.strides[2];
  const T* const k = p.k.data + offset_in(p.k);
  const T* const v = p.v.data + offset_in(p.v);
  QueryWarp<T, Arithmetic, kWidth> warp(p, offset_in(p.bias), first_query + own_query);
  turn.await();

  const int keys = static_cast<int>(p.valid_keys != nullptr ? *p.valid_keys : p.keys);
  const int query_tiles = keys > 0 ? (queries + kQueries - 1) / kQueries : 0;
  Rows::template load<false>(query_rows, query_tiles * kQueries, q, p.q.strides[2], queries,
                             p.key_width);
  const int ahead = division.loads_ahead ? stage_keys : 0;
  const auto await_stage = [] {
    ptx::await_copies<0>();
    __syncthreads();
  };
#pragma unroll 1
  for (int key = -ahead, side = 1; key < keys; key += stage_keys, side ^= 1) {
    if (key + ahead > 0) await_stage();
    if (const int next = key + ahead; next < keys) {
      Rows* const to = stage(side ^ 1);
      Rows::template load<true>(to, stage_keys, k + next * p.k.strides[2], p.k.strides[2],
                                keys - next, p.key_width);
      Rows::template load<true>(to + stage_keys, stage_keys, v + next * p.v.strides[2],
                                p.v.strides[2], keys - next, p.value_width);
      ptx::end_copy_group();
    }
    // The same for all warps, which may meet at a barrier inside.
    const int end = key < 0 ? 0 : min(stage_keys, keys - key);
#pragma unroll 1
    for (int round = 0; round < end; round += division.round_keys()) {
      const int at = round + own_key;
      const bool works = own_query < queries && at < end;
      if (works) warp.load_bias(key + at, keys, division.whole_bias);
      if (!division.loads_ahead) await_stage();
      if (works)
        warp.attend_to(query_rows + own_query, stage(side) + at, stage(side) + stage_keys + at);
    }
  }
  __syncthreads();
  warp.publish(reinterpret_cast<Partial<kWidth>*>(ptx::shared_memory()) + warp_id() * kQueries);
  __syncthreads();
  write_results<T, kWidth>(
      p, division, queries, p.zeroes_nan_rows || keys == 0,
      p.y + ((entry * p.queries + first_query) * p.heads + head) * p.value_width);
}

template <class T>
bool has_whole_chunks(const Strided<T, 4>& operand, int64_t width) {
  const int64_t steps = width | operand.strides[0] | operand.strides[1] | operand.strides[2];
  return is_aligned(operand.data, kChunkBytes) && steps * sizeof(T) % kChunkBytes == 0;
}

// Replaces each of q, k and v that cannot be read a chunk at a time with a padded copy.
template <class T>
void align_operands(Context& device, Attention<T>& p) {
  constexpr int64_t kChunk = kChunkBytes / sizeof(T);
  const auto copy_of = [&](const Strided<T, 4>& operand, int64_t rows, int64_t width) {
    return DenseCopy<T>{operand,
                        {has_whole_chunks(operand, width) ? 0 : p.batch, p.heads, rows, width},
                        ceil_div(width, kChunk) * kChunk};
  };
  const std::pair<Strided<T, 4>*, DenseCopy<T>> copies[] = {
      {&p.q, copy_of(p.q, p.queries, p.key_width)},
      {&p.k, copy_of(p.k, p.keys, p.key_width)},
      {&p.v, copy_of(p.v, p.keys, p.value_width)}};
  size_t bytes = 0;
  for (const auto& [operand, copy] : copies) bytes += copy.bytes();
  auto* room = static_cast<std::byte*>(device.workspace(bytes));
  for (const auto& [operand, copy] : copies) {
    if (copy.bytes() > 0) *operand = copy.make(device, room);
    room += copy.bytes();
  }
}

template <class T, class Arithmetic, int kWidth = 32>
void start(Context& device, const Attention<T>& p) {
  if constexpr (kWidth < 128) {
    if (std::max(p.key_width, p.value_width) > kWidth) {
      return start<T, Arithmetic, 2 * kWidth>(device, p);
    }
  }
  const auto shared_bytes = [](const Division& division) {
    const int rows =
        division.block_queries + (division.loads_ahead ? 4 : 2) * division.stage_keys();
    return std::max(rows * sizeof(Row<T, kWidth>), kWarps * kQueries * sizeof(Partial<kWidth>));
  };
  const auto fits = [&](const Division& division) {
    return shared_bytes(division) <= capability_of(device).shared_bytes;
  };
  const auto blocks = [&](const Division& division) {
    return p.batch * p.heads * ceil_div(p.queries, division.block_queries);
  };
  Division division{.loads_ahead = p.keys > kKeysPerRound,
                    .heads = Divisor(checked_int(p.heads)),
                    .whole_bias = has_whole_chunks(p.bias, 0),
                    .whole_y = p.value_width % 4 == 0 && is_aligned(p.y, 4 * sizeof(T))};
  if (!fits(division)) {
    division.block_queries /= 2;
    division.loads_ahead = false;
  }
  // Warps that take different queries share their keys, but leave fewer blocks.
  while (division.loads_ahead && division.query_span() > kQueries) {
    Division finer = division;
    ++finer.key_shift;
    finer.block_queries /= 2;
    finer.loads_ahead = p.keys > finer.stage_keys();
    const bool idles = p.queries <= finer.block_queries ||
                       blocks(division) < device.properties().multiProcessorCount;
    if (!idles || !fits(finer)) break;
    division = finer;
  }
  // Longer stages need fewer barriers, as long as several blocks still share a multiprocessor.
  while (division.loads_ahead && p.keys >= 4 * division.stage_keys() &&
         2 * shared_bytes(division) <= kRoomyStageBytes) {
    division.rounds *= 2;
  }
  division.query_blocks = Divisor(checked_int(ceil_div(p.queries, division.block_queries)));
  device.launch_in_turn(attend_queries<T, Arithmetic, kWidth>,
                        {.grid = dim3(checked_int(blocks(division))),
                         .block = dim3(kThreads),
                         .shared_bytes = shared_bytes(division)},
                        p, division);
}

}  // namespace

template <class T>
void attend(Context& device, const Attention<T>& attention) {
  Attention<T> p = attention;
  checked_int(std::max(p.queries, p.keys));
  if (p.keys == 0 || p.heads == 0 || p.queries == 0) {
    return device.zero(p.y, checked_bytes(sizeof(T), {p.batch, p.queries, p.heads, p.value_width}));
  }
  align_operands(device, p);
  if (few_queries::suits(device, p)) return few_queries::start(device, p);
  if constexpr (std::is_same_v<T, float>) {
    p.tf32 ? start<T, Tf32>(device, p) : start<T, SplitTf32>(device, p);
  } else {
    start<T, SixteenBit<T>>(device, p);
  }
}

template void attend(Context&, const Attention<float>&);
template void attend(Context&, const Attention<Float16>&);
template void attend(Context&, const Attention<BFloat16>&);

}  // namespace onnxc::cuda
