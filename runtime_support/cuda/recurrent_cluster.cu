// A small recurrence, with its weights in the registers of one cluster. Eight lanes share each
// hidden unit. After a step, every warp sends its four units to the shared memory of all blocks.

#include "cuda/capability.h"
#include "cuda/recurrent_units.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kBlocks = 8;
constexpr int kLanesPerUnit = 8;
constexpr int kUnitsPerWarp = kWarpSize / kLanesPerUnit;
constexpr int kSpan = 4 * kLanesPerUnit;  // of the hidden state, which a unit's lanes read at once

// Steps use the two sides by turns. A warp sends only after it has read, and a side is written
// only by a block that has heard from every warp since, so nothing is overwritten too early.
template <int kUnits>
struct Exchange {
  alignas(16) float hidden[2][kUnits];
  ptx::Mailbox mailboxes[2];
};

// This lane's part of a unit's rows of R.
template <int kGates, int kUnits>
class Rows {
 public:
  __device__ explicit Rows(const UnitPlace<float>& place) {
    const Recurrence<float>& layer = place.layer;
    const float* column =
        layer.weights + place.unit % kPanelUnits +
        layer.panel_at(place.direction, place.unit / kPanelUnits) * layer.padded();
#pragma unroll
    for (int n = 0; n < kGates * kPerGate; ++n) {
      const int k = n % kPerGate / 4 * kSpan + lane_id() % kLanesPerUnit * 4 + n % 4;
      const bool exists = place.exists() && k < layer.hidden;
      weights_[n / kPerGate][n % kPerGate] =
          exists ? column[(n / kPerGate * layer.padded() + k) * kPanelUnits] : 0;
    }
  }

  __device__ void multiply(const float* hidden, float* sums) const {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) sums[gate] = 0;
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
      const auto state = reinterpret_cast<const Packet<float, 4>*>(
          hidden + span * kSpan)[lane_id() % kLanesPerUnit];
#pragma unroll
      for (int n = 0; n < 4 * kGates; ++n) {
        sums[n % kGates] += weights_[n % kGates][4 * span + n / kGates] * state.items[n / kGates];
      }
    }
#pragma unroll
    for (int distance = 1; distance < kLanesPerUnit; distance *= 2) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        sums[gate] += __shfl_xor_sync(kWholeWarp, sums[gate], distance);
      }
    }
  }

 private:
  static constexpr int kPerGate = kUnits / kLanesPerUnit;
  float weights_[kGates][kPerGate];
};

// Each of a unit's lanes fetches the projected input of a different step, long before it is due.
template <int kGates>
class Inputs {
 public:
  __device__ explicit Inputs(const UnitPlace<float>& place) : place_(place) { fetch(0); }

  __device__ void take(int step, float* projected) {
    if (step % kLanesPerUnit == 0) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) current_[gate] = next_[gate];
      fetch(step + kLanesPerUnit);
    }
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      projected[gate] =
          __shfl_sync(kWholeWarp, current_[gate], step % kLanesPerUnit, kLanesPerUnit);
    }
  }

 private:
  __device__ void fetch(int first_step) {
    place_.load_projected<kGates>(first_step + lane_id() % kLanesPerUnit, next_);
  }

  const UnitPlace<float>& place_;
  float current_[kGates] = {};
  float next_[kGates];
};

template <int kUnits>
__device__ void broadcast(Exchange<kUnits>& exchange, int side, int unit, float hidden) {
  float units[kUnitsPerWarp];
#pragma unroll
  for (int i = 0; i < kUnitsPerWarp; ++i) {
    units[i] = __shfl_sync(kWholeWarp, hidden, i * kLanesPerUnit);
  }
  static_assert(kBlocks == kLanesPerUnit);
  if (lane_id() < kBlocks) {
    exchange.mailboxes[side].send(lane_id(), &exchange.hidden[side][unit], units);
  }
  if (threadIdx.x == 0) exchange.mailboxes[side].expect(kUnits * sizeof(float));
}

template <Cell kCell, int kUnits>
__global__ void __launch_bounds__(kUnits)
    recur_in_cluster(const __grid_constant__ Recurrence<float> layer, Fault fault) {
  constexpr int kGates = gate_count(kCell);
  auto& exchange = *reinterpret_cast<Exchange<kUnits>*>(ptx::shared_memory());
  const int thread = static_cast<int>(threadIdx.x);
  const int block = static_cast<int>(blockIdx.x);
  const UnitPlace<float> place{layer, static_cast<int>(blockIdx.y), block / kBlocks,
                               (block % kBlocks * kUnits + thread) / kLanesPerUnit};
  const bool writes = thread % kLanesPerUnit == 0;
  await_predecessors();

  const Rows<kGates, kUnits> rows(place);
  Inputs<kGates> inputs(place);
  Unit<DeviceMath<float>> unit{.hidden = place.initial(layer.initial_h),
                               .memory = place.initial(layer.initial_c)};
  place.load_gates<kGates>(layer.unit_weights, unit.weights);
  const int length = place.exists() ? static_cast<int>(layer.length(place.entry)) : 0;
  const int steps = static_cast<int>(layer.steps);
  if (writes) place.check_length(fault);
  exchange.hidden[0][thread] =
      UnitPlace<float>{layer, place.direction, place.entry, thread}.initial(layer.initial_h);
  if (thread == 0) {
    exchange.mailboxes[0].open();
    exchange.mailboxes[1].open();
  }
  ptx::sync_cluster();

  for (int step = 0; step < steps; ++step) {
    const int time = static_cast<int>(layer.time_of(step, place.direction));
    const float memory = unit.memory;
    inputs.take(step, unit.projected);
    if (step > 0) exchange.mailboxes[step & 1].await((step - 1) >> 1);
    rows.multiply(exchange.hidden[step & 1], unit.sums);
    const float hidden = advance<kCell, 0>(layer, place.direction, unit);
    unit.hidden = time < length ? hidden : unit.hidden;
    unit.memory = time < length ? unit.memory : memory;
    if (step + 1 < steps) broadcast(exchange, (step + 1) & 1, place.unit, unit.hidden);
    if (writes) place.store_y(time, time < length ? hidden : 0);
  }
  if (writes) {
    place.store_final(layer.y_h, unit.hidden);
    place.store_final(layer.y_c, unit.memory);
  }
  ptx::sync_cluster();
}

template <Cell kCell, int kUnits = 64>
bool start(Context& device, const Recurrence<float>& layer) {
  if (layer.hidden > kUnits) {
    if constexpr (kUnits < 256) return start<kCell, 2 * kUnits>(device, layer);
    return false;
  }
  // Each entry holds its own copy of the weights, so a large batch is better off on tensor cores.
  constexpr int kBlocksPerMultiprocessor = kUnits == 256 ? 2 : 512 / kUnits;
  if (layer.directions * layer.batch * kBlocks >
      kBlocksPerMultiprocessor * device.properties().multiProcessorCount) {
    return false;
  }
  device.launch(recur_in_cluster<kCell, kUnits>,
                {.grid = dim3(checked_int(layer.batch * kBlocks), checked_int(layer.directions)),
                 .block = dim3(kUnits),
                 .shared_bytes = sizeof(Exchange<kUnits>),
                 .cluster = kBlocks,
                 .overlaps = true},
                layer, device.fault(layer.where, kBadLength));
  return true;
}

}  // namespace

bool recur_in_clusters(Context& device, const Recurrence<float>& layer) {
  bool started = false;
  with_cell(layer.cell, [&]<Cell kCell>() {
    if constexpr (phase_count(kCell) == 1) {
      started = capability_of(device).clusters && start<kCell>(device, layer);
    }
  });
  return started;
}

}  // namespace onnxc::cuda
