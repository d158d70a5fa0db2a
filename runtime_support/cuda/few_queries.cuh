#pragma once

#include <algorithm>
#include <bit>

#include "cuda/capability.h"
#include "cuda/convolve_ending.cuh"

// Attention for decoding, whose time is that of reading the cache. Each query has a cluster of
// blocks, where a team of lanes takes a key at a time, with a chunk of its width for each lane.
namespace onnxc::cuda {

// exp(score - largest), where minus infinity weighs nothing even when it is the largest so far.
__device__ inline float weight_of(float score, float largest) {
  return ptx::exp(score - (largest == -INFINITY ? 0 : largest));
}

namespace few_queries {

inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kKeysAtOnce = 4;  // per team
inline constexpr int kMaxShares = 8;

// What some keys give for one chunk of the result.
template <class T>
struct Mixture {
  static constexpr int kCount = Chunk<T>::kCount;

  __device__ static Mixture empty() { return {{}, -INFINITY, 0}; }

  // Brings the sums to the scale of a score that may be larger.
  __device__ void allow(float score) {
    const float rescale = weight_of(largest, fmaxf(largest, score));
    largest = fmaxf(largest, score);
    weight *= rescale;
#pragma unroll
    for (float& sum : sums) sum *= rescale;
  }

  template <class Values>
  __device__ void add(float score, float count, const Values& values) {
    const float share = weight_of(score, largest);
    weight += share * count;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] += share * values[i];
  }

  __device__ static Mixture merged(const Mixture (*parts)[kWarpSize], int count) {
    Mixture all = empty();
    for (int k = 0; k < count; ++k) all.largest = fmaxf(all.largest, parts[k][lane_id()].largest);
#pragma unroll 4
    for (int k = 0; k < count; ++k) {
      const Mixture& part = parts[k][lane_id()];
      all.add(part.largest, part.weight, part.sums);
    }
    return all;
  }

  __device__ void merge_with_lane(int distance) {
    const auto exchange = [&](float x) { return __shfl_xor_sync(kWholeWarp, x, distance); };
    allow(exchange(largest));
    weight += exchange(weight);
#pragma unroll
    for (float& sum : sums) sum += exchange(sum);
  }

  float sums[kCount];
  float largest;
  float weight;
};

template <class T>
class KeyTeam {
 public:
  __device__ KeyTeam(const Attention<T>& attention, int entry, int head, int query, int size)
      : p_(attention), size_(size), position_((lane_id() & (size - 1)) * Chunk<T>::kCount) {
    const auto of_head = [&](const auto& operand) {
      return operand.data + entry * operand.strides[0] + head * operand.strides[1];
    };
    q_ = of_head(p_.q) + query * p_.q.strides[2] + position_;
    k_ = of_head(p_.k) + position_;
    v_ = of_head(p_.v) + position_;
    bias_ = of_head(p_.bias) + query * p_.bias.strides[2];
  }

  __device__ void prefetch(int key) const {
    if (position_ < p_.key_width) ptx::prefetch(k_ + key * p_.k.strides[2]);
    if (position_ < p_.value_width) ptx::prefetch(v_ + key * p_.v.strides[2]);
  }

  __device__ Chunk<T> query() const { return {ptx::load(q_, position_ < p_.key_width)}; }

  // Takes kKeysAtOnce keys that are `step` apart, or those of them below `end`.
  __device__ void attend(Mixture<T>& mixture, const Chunk<T>& query, int first, int step,
                         int end) const {
    Chunk<T> keys[kKeysAtOnce];
    Chunk<T> values[kKeysAtOnce];
    float scores[kKeysAtOnce];
#pragma unroll
    for (int n = 0; n < kKeysAtOnce; ++n) {
      const int key = first + n * step;
      keys[n] = {ptx::load(k_ + key * p_.k.strides[2], key < end && position_ < p_.key_width)};
      values[n] = {ptx::load(v_ + key * p_.v.strides[2], key < end && position_ < p_.value_width)};
      scores[n] = key < end && p_.bias.data != nullptr ? bias_[key] : 0;
    }
    float products[kKeysAtOnce] = {};
#pragma unroll
    for (int n = 0; n < kKeysAtOnce; ++n) {
#pragma unroll
      for (int i = 0; i < Chunk<T>::kCount; ++i) products[n] += query[i] * keys[n][i];
    }
    for (int distance = 1; distance < size_; distance *= 2) {
#pragma unroll
      for (float& product : products) product += __shfl_xor_sync(kWholeWarp, product, distance);
    }
    float largest = -INFINITY;
#pragma unroll
    for (int n = 0; n < kKeysAtOnce; ++n) {
      scores[n] = first + n * step < end ? scores[n] + products[n] * p_.scale : -INFINITY;
      largest = fmaxf(largest, scores[n]);
    }
    mixture.allow(largest);
#pragma unroll
    for (int n = 0; n < kKeysAtOnce; ++n) mixture.add(scores[n], 1, values[n]);
  }

 private:
  const Attention<T>& p_;
  int size_;
  int position_;
  const T* q_;
  const T* k_;
  const T* v_;
  const float* bias_;
};

// The grid has a cluster for each row of y.
template <class T>
__global__ void __launch_bounds__(kThreads)
    attend_query(const __grid_constant__ Attention<T> p, int team_size, int shares,
                 bool is_alongside) {
  __shared__ Mixture<T> of_warps[kWarps][kWarpSize];
  __shared__ Mixture<T> of_blocks[kMaxShares][kWarpSize];
  const Turn turn(is_alongside);
  const int row = static_cast<int>(blockIdx.x) / shares;
  const int share = static_cast<int>(blockIdx.x) % shares;
  const auto heads = static_cast<int>(p.heads);
  const auto queries = static_cast<int>(p.queries);
  const KeyTeam<T> team(p, row / heads / queries, row % heads, row / heads % queries, team_size);
  const int step = shares * kThreads / team_size;
  const int own = (share * kThreads + static_cast<int>(threadIdx.x)) / team_size;
  for (int key = own; key < p.keys && key < 2 * kKeysAtOnce * step; key += step) team.prefetch(key);
  if (shares > 1) ptx::sync_cluster();  // so that the first block's shared memory exists
  turn.await();

  const int keys = static_cast<int>(p.valid_keys != nullptr ? *p.valid_keys : p.keys);
  const Chunk<T> query = team.query();
  Mixture<T> mixture = Mixture<T>::empty();
#pragma unroll 1
  for (int first = 0; first < keys; first += kKeysAtOnce * step) {
    team.attend(mixture, query, first + own, step, keys);
  }
  for (int distance = team_size; distance < kWarpSize; distance *= 2) {
    mixture.merge_with_lane(distance);
  }
  of_warps[warp_id()][lane_id()] = mixture;
  __syncthreads();
  if (warp_id() == 0) mixture = Mixture<T>::merged(of_warps, kWarps);
  if (shares > 1) {
    if (warp_id() == 0) *ptx::in_block(&of_blocks[share][lane_id()], 0) = mixture;
    ptx::sync_cluster();
  }
  if (share > 0 || static_cast<int>(threadIdx.x) >= team_size) return;
  if (shares > 1) mixture = Mixture<T>::merged(of_blocks, shares);

  const bool is_void = (p.zeroes_nan_rows || keys == 0) && !(mixture.weight > 0);
#pragma unroll
  for (float& sum : mixture.sums) sum = is_void ? 0 : __fdividef(sum, mixture.weight);
  const int position = lane_id() * Chunk<T>::kCount;
  narrowed<T, Chunk<T>::kCount>(mixture.sums)
      .store(p.y + row * p.value_width + position, static_cast<int>(p.value_width) - position);
}

// Each query reads its keys again, which pays only while tiles of queries would leave the GPU idle.
template <class T>
bool suits(Context& device, const Attention<T>& p) {
  constexpr int64_t kMostQueries = 8;
  return p.queries == 1 ||
         (p.queries <= kMostQueries &&
          p.batch * p.heads * p.queries <= 2 * device.properties().multiProcessorCount);
}

// The operands must be whole chunks.
template <class T>
void start(Context& device, const Attention<T>& p) {
  const int64_t chunks = ceil_div(std::max(p.key_width, p.value_width), Chunk<T>::kCount);
  const auto team_size = static_cast<int>(std::bit_ceil<uint64_t>(chunks));
  const int64_t rows = p.batch * p.queries * p.heads;
  int shares = 1;
  while (capability_of(device).clusters && shares < kMaxShares &&
         p.keys > shares * kKeysAtOnce * kThreads / team_size &&
         rows * shares < 2 * device.properties().multiProcessorCount) {
    shares *= 2;
  }
  checked_int(p.keys + kKeysAtOnce * kMaxShares * kThreads);
  device.launch_in_turn(attend_query<T>,
                        {.grid = dim3(checked_int(rows * shares)),
                         .block = kThreads,
                         .cluster = static_cast<unsigned>(shares)},
                        p, team_size, shares);
}

}  // namespace few_queries
}  // namespace onnxc::cuda
