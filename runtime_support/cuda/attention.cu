// Attention that never stores its scores. A warp takes 16 queries through its share of the keys,
// rescaling its sums whenever a larger score turns up; the block then merges its warps' results.
//
// A product may take its depth in any order, and give its columns in any. The orders here let
// each lane read its fragments straight from memory, four adjacent numbers at a time.

#include <algorithm>
#include <utility>

#include "cuda/dense_copy.cuh"
#include "cuda/fragments.cuh"
#include "onnxc/cuda/products.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kQueries = 16;  // per warp
constexpr int kKeyTiles = 4;  // of 8 keys, per round
constexpr int kKeysPerRound = 8 * kKeyTiles;

struct Division {
  int query_blocks;
  int key_warps;  // how many warps share each query's keys: 1 or kWarps
};

// What a warp has found for one query.
template <int kWidth>
struct Partial {
  float sums[kWidth];
  float largest;
  float weight;
  float padding[2];  // spreads queries over the banks
};

// exp(score - largest), where minus infinity weighs nothing even when it is the largest so far.
__device__ float weight_of(float score, float largest) {
  return __expf(score - (largest == -INFINITY ? 0 : largest));
}

// kWidth is a multiple of 32 that covers key_width and value_width.
template <class T, class Arithmetic, int kWidth>
class QueryWarp {
 public:
  __device__ QueryWarp(const Attention<T>& attention, int batch, int head, int first_query)
      : p_(attention),
        keys_(static_cast<int>(p_.keys)),
        k_(p_.k.data + batch * p_.k.strides[0] + head * p_.k.strides[1]),
        v_(p_.v.data + batch * p_.v.strides[0] + head * p_.v.strides[1]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query =
          min(first_query + lane_group() + 8 * half, static_cast<int>(p_.queries) - 1);
      const T* row =
          p_.q.data + batch * p_.q.strides[0] + head * p_.q.strides[1] + query * p_.q.strides[2];
      bias_[half] = p_.bias.data + batch * p_.bias.strides[0] + head * p_.bias.strides[1] +
                    query * p_.bias.strides[2];
#pragma unroll
      for (int i = 0; i < kWidth / 16; ++i) {
        q_[half][i] = load(row, 16 * i + 4 * lane_in_group(), p_.key_width);
      }
    }
  }

  __device__ void attend_to(int first_key) {
    float scores[kKeyTiles][4];
    Quad values[kKeyTiles][2];
    load_values(first_key, 0, values);
    score(first_key, scores);
    normalize(scores);
#pragma unroll
    for (int group = 0; group < kWidth / 32; ++group) {
      if (group > 0) load_values(first_key, group, values);
      add_values(scores, values, sums_[group]);
    }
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
      for (int n = 0; n < kWidth / 4; ++n) {
        partial.sums[n / 8 * 32 + 8 * lane_in_group() + n % 8] =
            sums_[n / 8][n % 4][2 * half + n % 8 / 4];
      }
    }
  }

 private:
  using Quad = Packet<T, 4>;
  using Product = Deep<Arithmetic>;

  __device__ static Quad load(const T* row, int position, int64_t width) {
    return Quad::load(row + position, static_cast<int>(width) - position, true);
  }

  __device__ void score(int first_key, float (*scores)[4]) const {
#pragma unroll
    for (int n = 0; n < 4 * kKeyTiles; ++n) {
      const int key = first_key + n / 4 * 8 + 2 * lane_in_group() + n % 2;
      const bool is_biased = p_.bias.data != nullptr && key < keys_;
      scores[n / 4][n % 4] = is_biased ? bias_[n % 4 / 2][key * p_.bias.strides[3]] : 0;
    }
    Quad keys[kWidth / 16][kKeyTiles];
#pragma unroll
    for (int n = 0; n < kWidth / 16 * kKeyTiles; ++n) {
      const int key = min(first_key + n % kKeyTiles * 8 + lane_group(), keys_ - 1);
      keys[n / kKeyTiles][n % kKeyTiles] =
          load(k_ + key * p_.k.strides[2], n / kKeyTiles * 16 + 4 * lane_in_group(), p_.key_width);
    }
    typename Arithmetic::Sum products[kKeyTiles];
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const typename Product::Left left(q_[0][i], q_[1][i]);
#pragma unroll
      for (int tile = 0; tile < kKeyTiles; ++tile)
        Product::add(products[tile], left, keys[i][tile]);
    }
#pragma unroll
    for (int n = 0; n < 4 * kKeyTiles; ++n) {
      const int key = first_key + n / 4 * 8 + 2 * lane_in_group() + n % 2;
      float& result = scores[n / 4][n % 4];
      result = key < keys_ ? products[n / 4][n % 4] * p_.scale + result : -INFINITY;
    }
  }

  // Turns scores into weights, and brings the sums so far to the same scale.
  __device__ void normalize(float (*scores)[4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float largest = largest_[half];
#pragma unroll
      for (int n = 0; n < 2 * kKeyTiles; ++n) {
        largest = fmaxf(largest, scores[n / 2][2 * half + n % 2]);
      }
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));
      const float rescale = weight_of(largest_[half], largest);
      largest_[half] = largest;
      weight_[half] *= rescale;
#pragma unroll
      for (int n = 0; n < 2 * kKeyTiles; ++n) {
        float& score = scores[n / 2][2 * half + n % 2];
        score = weight_of(score, largest);
        weight_[half] += score;
      }
#pragma unroll
      for (int n = 0; n < kWidth / 4; ++n) sums_[n / 8][n % 4][2 * half + n % 8 / 4] *= rescale;
    }
  }

  // Column g of tile j of a group of 32 values is value 4 g + j.
  __device__ void load_values(int first_key, int group, Quad (*values)[2]) const {
#pragma unroll
    for (int n = 0; n < 2 * kKeyTiles; ++n) {
      const int key = first_key + n / 2 * 8 + 2 * lane_in_group() + n % 2;
      values[n / 2][n % 2] = load(v_ + key * p_.v.strides[2], 32 * group + 4 * lane_group(),
                                  key < keys_ ? p_.value_width : 0);
    }
  }

  __device__ static void add_values(const float (*weights)[4], const Quad (*values)[2],
                                    float (*sums)[4]) {
    typename Arithmetic::Sum products[4];
#pragma unroll
    for (int tile = 0; tile < kKeyTiles; tile += 2) {
      const auto of_query = [&](int at) {
        const float numbers[] = {weights[tile][at], weights[tile][at + 1], weights[tile + 1][at],
                                 weights[tile + 1][at + 1]};
        return narrowed<T, 4>(numbers);
      };
      const typename Product::Left left(of_query(0), of_query(2));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        Product::add(products[j], left,
                     {{values[tile][0].items[j], values[tile][1].items[j],
                       values[tile + 1][0].items[j], values[tile + 1][1].items[j]}});
      }
    }
#pragma unroll
    for (int n = 0; n < 16; ++n) sums[n / 4][n % 4] += products[n / 4][n % 4];
  }

  const Attention<T>& p_;
  int keys_;
  const T* k_;
  const T* v_;
  // Pairs are for queries g and g + 8.
  const float* bias_[2];
  Quad q_[2][kWidth / 16];
  float largest_[2] = {-INFINITY, -INFINITY};
  float weight_[2] = {};  // of this lane's keys
  float sums_[kWidth / 32][4][4] = {};
};

// Writes one query's result from `count` partials, kQueries apart. Eight lanes share the work.
template <class T, int kWidth>
__device__ void merge(const Partial<kWidth>* partials, int count, int width, bool zeroes_nan,
                      T* y) {
  float largest = -INFINITY;
  for (int i = 0; i < count; ++i) largest = fmaxf(largest, partials[i * kQueries].largest);
  float weight = 0;
  float sums[kWidth / 8] = {};
  for (int i = 0; i < count; ++i) {
    const Partial<kWidth>& partial = partials[i * kQueries];
    const float rescale = weight_of(partial.largest, largest);
    weight += rescale * partial.weight;
#pragma unroll
    for (int n = 0; n < kWidth / 8; ++n) sums[n] += rescale * partial.sums[8 * n + lane_id() % 8];
  }
  const float scale = 1 / weight;
  const bool is_void = zeroes_nan && !(weight > 0);
#pragma unroll
  for (int n = 0; n < kWidth / 8; ++n) {
    const int position = 8 * n + lane_id() % 8;
    if (position < width) y[position] = scalar::cast<T>(is_void ? 0 : sums[n] * scale);
  }
}

template <class T, class Arithmetic, int kWidth>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    attend_queries(const __grid_constant__ Attention<T> p, Division division) {
  const int block = static_cast<int>(blockIdx.x);
  const int head = block / division.query_blocks % static_cast<int>(p.heads);
  const int batch = block / division.query_blocks / static_cast<int>(p.heads);
  const int query_warps = kWarps / division.key_warps;
  const int first_query = block % division.query_blocks * query_warps * kQueries;
  auto* const partials = reinterpret_cast<Partial<kWidth>*>(ptx::shared_memory());
  await_predecessors();

  QueryWarp<T, Arithmetic, kWidth> warp(p, batch, head,
                                        first_query + warp_id() / division.key_warps * kQueries);
  for (int key = warp_id() % division.key_warps * kKeysPerRound; key < p.keys;
       key += division.key_warps * kKeysPerRound) {
    warp.attend_to(key);
  }
  warp.publish(partials + warp_id() * kQueries);
  __syncthreads();

  for (int row = static_cast<int>(threadIdx.x) / 8;
       row < query_warps * kQueries && first_query + row < p.queries; row += kQueries) {
    merge(partials + row, division.key_warps, static_cast<int>(p.value_width), p.zeroes_nan_rows,
          p.y + ((batch * p.queries + first_query + row) * p.heads + head) * p.value_width);
  }
}

// Replaces each of q, k and v that cannot be read four numbers at a time with a padded copy.
template <class T>
void align_operands(Context& device, Attention<T>& p) {
  const auto copy_of = [&](const Strided<T, 4>& operand, int64_t rows, int64_t width) {
    const bool is_fit =
        is_aligned(operand.data, 4 * sizeof(T)) &&
        (width | operand.strides[0] | operand.strides[1] | operand.strides[2]) % 4 == 0;
    return DenseCopy<T>{
        operand, {is_fit ? 0 : p.batch, p.heads, rows, width}, ceil_div(width, 4) * 4};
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
  const int64_t heads = p.batch * p.heads;
  // Warps that take different queries share their keys in the cache, but leave fewer blocks.
  const bool fills_gpu =
      p.queries > 2 * kQueries &&
      heads * ceil_div(p.queries, kWarps * kQueries) >= device.properties().multiProcessorCount;
  const Division division{
      .query_blocks = checked_int(ceil_div(p.queries, fills_gpu ? kWarps * kQueries : kQueries)),
      .key_warps = fills_gpu ? 1 : kWarps};
  device.launch(attend_queries<T, Arithmetic, kWidth>,
                {.grid = dim3(checked_int(heads * division.query_blocks)),
                 .block = dim3(kWarps * kWarpSize),
                 .shared_bytes = kWarps * kQueries * sizeof(Partial<kWidth>),
                 .overlaps = true},
                p, division);
}

}  // namespace

template <class T>
void attend(Context& device, const Attention<T>& attention) {
  Attention<T> p = attention;
  checked_int(std::max(p.queries, p.keys));
  if (p.keys == 0) {
    return device.zero(p.y, checked_bytes(sizeof(T), {p.batch, p.queries, p.heads, p.value_width}));
  }
  align_operands(device, p);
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
