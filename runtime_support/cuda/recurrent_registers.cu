// A small recurrence, with its weights in the registers of one block or one cluster. A few lanes
// share each hidden unit, and the state goes round through shared memory.

#include "cuda/capability.h"
#include "cuda/recurrent_units.cuh"

namespace onnxc::cuda {
namespace {

// The exchange of one block. Steps use the two sides by turns.
template <int kUnitCount, int kLaneCount>
class InBlock {
 public:
  static constexpr int kBlocks = 1;
  static constexpr int kUnits = kUnitCount;
  static constexpr int kLanes = kLaneCount;  // per unit
  // Each entry holds its own copy of the weights, so a large batch is better off on tensor cores.
  static constexpr int kBlocksPerMultiprocessor = 4;

  __device__ float* initial() { return hidden_[0]; }
  __device__ void open() const { __syncthreads(); }
  __device__ const float* receive(int step) const { return hidden_[step & 1]; }
  __device__ void send(int step, int unit, float hidden) {
    if (threadIdx.x % kLanes == 0) hidden_[step & 1][unit] = hidden;
    __syncthreads();
  }
  __device__ void close() const {}

 private:
  alignas(16) float hidden_[2][kUnits];
};

// The same for a cluster, in which every warp sends its four units to all blocks. A warp sends only
// after it has read, and a side is written only by a block that has heard from every warp since, so
// nothing is overwritten too early.
template <int kUnitCount>
class InCluster {
 public:
  static constexpr int kBlocks = 8;
  static constexpr int kUnits = kUnitCount;
  static constexpr int kLanes = 8;
  static constexpr int kBlocksPerMultiprocessor = 512 / kUnits;

  __device__ float* initial() { return hidden_[0]; }
  __device__ void open() {
    if (threadIdx.x == 0) {
      mailboxes_[0].open();
      mailboxes_[1].open();
    }
    ptx::sync_cluster();
  }
  __device__ const float* receive(int step) {
    if (step > 0) mailboxes_[step & 1].await((step - 1) >> 1);
    return hidden_[step & 1];
  }
  __device__ void send(int step, int unit, float hidden) {
    float units[kWarpSize / kLanes];
#pragma unroll
    for (int i = 0; i < kWarpSize / kLanes; ++i) {
      units[i] = __shfl_sync(kWholeWarp, hidden, i * kLanes);
    }
    static_assert(kBlocks == kLanes);
    if (lane_id() < kBlocks) mailboxes_[step & 1].send(lane_id(), &hidden_[step & 1][unit], units);
    if (threadIdx.x == 0) mailboxes_[step & 1].expect(kUnits * sizeof(float));
  }
  __device__ void close() const { ptx::sync_cluster(); }

 private:
  alignas(16) float hidden_[2][kUnits];
  ptx::Mailbox mailboxes_[2];
};

template <class Exchange>
constexpr int kThreads = Exchange::kUnits * Exchange::kLanes / Exchange::kBlocks;

// This lane's part of a unit's rows of R.
template <int kGates, int kUnits, int kLanes>
class Rows {
 public:
  __device__ explicit Rows(const UnitPlace<float>& place) {
    const Recurrence<float>& layer = place.layer;
    const int first = lane_id() % kLanes * 4;
    int count = place.exists() ? static_cast<int>(layer.hidden) - first : 0;
    ptx::keep(count);
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const int64_t column =
          layer.panel_at(place.direction, place.unit / kPanelUnits) + gate * kPanelUnits;
      const float* from =
          layer.weights + column * layer.padded() + first * kPanelUnits + place.unit % kPanelUnits;
      ptx::keep(from);
#pragma unroll
      for (int n = 0; n < kPerGate; ++n) {
        const int k = n / 4 * kSpan + n % 4;
        weights_[gate][n] = k < count ? from[k * kPanelUnits] : 0;
      }
    }
  }

  __device__ void multiply(const float* hidden, float* sums) const {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) sums[gate] = 0;
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
      const auto state =
          reinterpret_cast<const Packet<float, 4>*>(hidden + span * kSpan)[lane_id() % kLanes];
#pragma unroll
      for (int n = 0; n < 4 * kGates; ++n) {
        sums[n % kGates] += weights_[n % kGates][4 * span + n / kGates] * state.items[n / kGates];
      }
    }
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        sums[gate] += __shfl_xor_sync(kWholeWarp, sums[gate], distance);
      }
    }
  }

 private:
  static constexpr int kSpan = 4 * kLanes;  // of the state, which a unit's lanes read at once
  static constexpr int kPerGate = kUnits / kLanes;
  float weights_[kGates][kPerGate];
};

// Walks through a unit's projected inputs and its results, in the order of the steps. Each step
// waits for the last, so it is left with no address to work out and no load to wait for.
template <int kGates>
class Timeline {
 public:
  __device__ Timeline(const UnitPlace<float>& place, bool writes) {
    const Recurrence<float>& layer = place.layer;
    const int64_t start = layer.time_of(0, place.direction);
    time_ = static_cast<int>(start);
    tick_ = static_cast<int>(layer.time_of(1, place.direction) - start);
    length_ = place.exists() ? static_cast<int>(layer.length(place.entry)) : 0;
    unread_ = place.exists() ? static_cast<int>(layer.steps) : 0;
    writes_ = writes && place.exists() && layer.y != nullptr;
    input_ = layer.projected + layer.projected_at(start, place.entry) +
             layer.panel_at(place.direction, place.unit / kPanelUnits) + place.unit % kPanelUnits;
    result_ = layer.y + layer.y_at(start, place.direction, place.entry) + place.unit;
    input_step_ = layer.projected_at(tick_, 0);
    result_step_ = layer.y_at(tick_, 0, 0);
    ptx::keep(tick_, writes_, input_step_, result_step_);
    fetch();
  }

  __device__ bool is_active() const { return time_ < length_; }

  __device__ void take(float* projected) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) projected[gate] = next_[gate];
    fetch();
  }

  __device__ void put(float hidden) {
    if (writes_ != 0) *result_ = is_active() ? hidden : 0;
    result_ += result_step_;
    time_ += tick_;
  }

 private:
  static constexpr int kStepsAhead = 8;

  __device__ void fetch() {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      next_[gate] = unread_ > 0 ? input_[gate * kPanelUnits] : 0;
    }
    if (unread_ > kStepsAhead) {
      ptx::prefetch(input_ + kStepsAhead * input_step_ + threadIdx.x % kGates * kPanelUnits);
    }
    input_ += input_step_;
    --unread_;
  }

  const float* input_;
  float* result_;
  int64_t input_step_;
  int64_t result_step_;
  int time_;
  int tick_;
  int length_;
  int unread_;  // steps
  int writes_;
  float next_[kGates];
};

template <Cell kCell, class Exchange>
__global__ void __launch_bounds__(kThreads<Exchange>)
    recur_per_entry(const __grid_constant__ Recurrence<float> layer, Fault fault,
                    bool is_alongside) {
  constexpr int kGates = gate_count(kCell);
  constexpr int kBlocks = Exchange::kBlocks;
  constexpr int kLanes = Exchange::kLanes;
  const Turn turn(is_alongside);
  auto& exchange = *reinterpret_cast<Exchange*>(ptx::shared_memory());
  const int thread = static_cast<int>(threadIdx.x);
  const int block = static_cast<int>(blockIdx.x);
  const UnitPlace<float> place{layer, static_cast<int>(blockIdx.y), block / kBlocks,
                               (block % kBlocks * kThreads<Exchange> + thread) / kLanes};
  const bool writes = thread % kLanes == 0;
  turn.await();

  const Rows<kGates, Exchange::kUnits, kLanes> rows(place);
  Timeline<kGates> timeline(place, writes);
  Unit<DeviceMath<float>> unit{.hidden = place.initial(layer.initial_h),
                               .memory = place.initial(layer.initial_c)};
  place.load_gates<kGates>(layer.unit_weights, unit.weights);
  const int steps = static_cast<int>(layer.steps);
  if (writes) place.check_length(fault);
  if (thread < Exchange::kUnits) {
    exchange.initial()[thread] =
        UnitPlace<float>{layer, place.direction, place.entry, thread}.initial(layer.initial_h);
  }
  exchange.open();

  const auto run_steps = [&](const auto& equations) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const float memory = unit.memory;
      timeline.take(unit.projected);
      rows.multiply(exchange.receive(step), unit.sums);
      const float hidden = equations.template advance<0>(unit);
      unit.hidden = timeline.is_active() ? hidden : unit.hidden;
      unit.memory = timeline.is_active() ? unit.memory : memory;
      if (step + 1 < steps) exchange.send(step + 1, place.unit, unit.hidden);
      timeline.put(hidden);
    }
  };
  if (layer.plain) {
    run_steps(Equations<DeviceMath<float>, kCell, true>{layer, place.direction});
  } else {
    run_steps(Equations<DeviceMath<float>, kCell, false>{layer, place.direction});
  }
  if (writes) {
    place.store_final(layer.y_h, unit.hidden);
    place.store_final(layer.y_c, unit.memory);
  }
  exchange.close();
}

// Declines a layer that the exchange does not suit.
template <Cell kCell, class Exchange>
bool start(Context& device, const Recurrence<float>& layer) {
  const int64_t blocks = layer.batch * Exchange::kBlocks;
  if (layer.hidden > Exchange::kUnits ||
      (Exchange::kBlocks > 1 && !capability_of(device).clusters) ||
      layer.directions * blocks >
          Exchange::kBlocksPerMultiprocessor * device.properties().multiProcessorCount) {
    return false;
  }
  device.launch_in_turn(recur_per_entry<kCell, Exchange>,
                        {.grid = dim3(checked_int(blocks), checked_int(layer.directions)),
                         .block = dim3(kThreads<Exchange>),
                         .shared_bytes = sizeof(Exchange),
                         .cluster = Exchange::kBlocks},
                        layer, device.fault(layer.where, kBadLength));
  return true;
}

}  // namespace

bool recur_in_registers(Context& device, const Recurrence<float>& layer) {
  bool started = false;
  with_cell(layer.cell, [&]<Cell kCell>() {
    if constexpr (phase_count(kCell) == 1) {
      // From the shortest step to the longest.
      started = start<kCell, InBlock<32, 4>>(device, layer) ||
                start<kCell, InBlock<64, 2>>(device, layer) ||
                start<kCell, InCluster<128>>(device, layer) ||
                start<kCell, InBlock<96, 2>>(device, layer) ||
                start<kCell, InCluster<256>>(device, layer);
    }
  });
  return started;
}

}  // namespace onnxc::cuda
