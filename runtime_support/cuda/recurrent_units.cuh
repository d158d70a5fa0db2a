#pragma once

#include "cuda/fragments.cuh"
#include "onnxc/cuda/recurrent.cuh"

// What the recurrence kernels share.
namespace onnxc::cuda {

#include "onnxc/recurrence_cells.h"

template <class T>
struct DeviceMath : ScalarMath<T> {
  // The steps wait for each other, so latency counts.
  __device__ static T sigmoid(T x) {
    if constexpr (std::is_same_v<T, float>) {
      return __fdividef(1, 1 + __expf(-x));
    } else {
      return scalar::sigmoid(x);
    }
  }
};

// One hidden unit of one batch entry. It may lie in the padding, but only `exists()` ones are read.
template <class T>
struct UnitPlace {
  const Recurrence<T>& layer;
  int direction;
  int entry;
  int unit;

  __device__ bool exists() const { return entry < layer.batch && unit < layer.hidden; }

  // Reads the unit's column of each gate from [directions, panels, gates, 16].
  template <int kGates>
  __device__ void load_gates(const T* from, T* to) const {
    const int64_t at = layer.panel_at(direction, unit / kPanelUnits) + unit % kPanelUnits;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      to[gate] = from != nullptr && exists() ? from[at + gate * kPanelUnits] : 0;
    }
  }

  template <int kGates>
  __device__ void load_projected(int64_t step, T* to) const {
    const int64_t time = layer.time_of(step, direction);
    load_gates<kGates>(
        step < layer.steps ? layer.projected + layer.projected_at(time, entry) : nullptr, to);
  }

  __device__ T initial(const T* state) const {
    return state != nullptr && exists() ? state[layer.state_at(direction, entry) + unit] : 0;
  }

  __device__ void store_final(T* state, T value) const {
    if (state == nullptr || !exists()) return;
    state[layer.state_at(direction, entry) + unit] = layer.length(entry) == 0 ? 0 : value;
  }

  __device__ void store_y(int64_t time, T value) const {
    if (layer.y != nullptr && exists()) layer.y[layer.y_at(time, direction, entry) + unit] = value;
  }

  // A bad length leads to no stray access: lengths are only ever compared.
  __device__ void check_length(const Fault& fault) const {
    if (unit != 0 || !exists()) return;
    const int64_t length = layer.length(entry);
    if (length < 0 || length > layer.steps) fault.report(length, layer.steps);
  }
};

// Runs the layer with a block or a cluster for each direction and batch entry, if that suits it.
bool recur_in_registers(Context& device, const Recurrence<float>& layer);

}  // namespace onnxc::cuda
