// Any recurrence, as one kernel whose blocks are all resident. A block takes a panel of hidden
// units for eight batch entries at a time, and keeps its weights in shared memory where they fit.
//
// There is no barrier between steps. Each phase writes its result to fresh memory that has been
// filled with a mark, and the next phase reads that until the marks are gone.

#include <algorithm>

#include "cuda/capability.h"
#include "cuda/recurrent_units.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kWarps = 8;  // which share out the depth of the product
constexpr int kEntries = 8;
constexpr int kChunk = 16;  // of depth: four numbers for each lane of a group
constexpr int kChunksInFlight = 4;

// The mark is the NaN whose bits are all set.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
__device__ bool is_mark(T x) {
  return scalar::bit_cast<Bits<T>>(x) == -1;
}

template <class T>
__device__ T unmarked(T x) {
  return is_mark(x) ? scalar::nan<T>() : x;
}

template <class T>
struct States {
  T* memory;         // [directions, batch, padded]
  T* history;        // the same for the initial hidden state, then for each phase of each step
  int64_t size;      // of one
  bool is_resident;  // the block has one panel, whose weights it copies to shared memory
};

template <class T>
__global__ void prepare_states(const __grid_constant__ Recurrence<T> layer, States<T> states,
                               int64_t count, Fault fault) {
  await_predecessors();
  for_each_thread(count, [&](int64_t item) {
    if (item >= states.size) {
      states.history[item] = scalar::bit_cast<T>(Bits<T>{-1});
      return;
    }
    const int64_t row = item / layer.padded();
    const UnitPlace<T> place{layer, static_cast<int>(row / layer.batch),
                             static_cast<int>(row % layer.batch),
                             static_cast<int>(item % layer.padded())};
    place.check_length(fault);
    states.history[item] = unmarked(place.initial(layer.initial_h));
    states.memory[item] = place.initial(layer.initial_c);
    if (layer.steps == 0) {
      place.store_final(layer.y_h, 0);
      place.store_final(layer.y_c, 0);
    }
  });
}

template <class T, class Arithmetic, int kGates>
struct SharedMemory {
  T partial_sums[kWarps][kGates][kEntries][kPanelUnits + 4];  // padded to spread over the banks
  // Then, for each chunk, what each lane multiplies:
  using Fragments = typename Deep<Arithmetic>::Quad[kGates][2][kWarpSize];

  __device__ Fragments* resident() { return reinterpret_cast<Fragments*>(this + 1); }
};

// One block's work on one panel of one direction.
template <class T, class Arithmetic, Cell kCell>
class Panel {
 public:
  static constexpr int kGates = gate_count(kCell);

  __device__ Panel(const Recurrence<T>& layer, const States<T>& states, int index)
      : layer_(layer),
        states_(states),
        chunks_(static_cast<int>(layer.panels())),
        direction_(index < chunks_ ? 0 : 1),
        panel_(index - direction_ * chunks_),
        weights_(layer.weights + layer.panel_at(direction_, panel_) * layer.padded()) {}

  // Each lane reads back only what it wrote itself.
  __device__ void copy_weights() const {
    for (int chunk = warp_id(); chunk < chunks_; chunk += kWarps) {
#pragma unroll
      for (int n = 0; n < 2 * kGates; ++n) {
        shared().resident()[chunk][n / 2][n % 2][lane_id()] = read_fragment(chunk, n / 2, n % 2);
      }
    }
  }

  template <int kPhase>
  __device__ void run(int step, int first_entry) const {
    constexpr int kSums = gates_in_phase(kCell, kPhase);
    const int thread = static_cast<int>(threadIdx.x);
    const UnitPlace<T> place{layer_, direction_, first_entry + thread / kPanelUnits,
                             panel_ * kPanelUnits + thread % kPanelUnits};
    const bool updates = thread < kEntries * kPanelUnits && place.entry < layer_.batch;
    const int64_t at = row_of(place.entry) + place.unit;
    T* const previous = states_.history + int64_t{step} * phase_count(kCell) * states_.size;

    Unit<DeviceMath<T>> unit{};
    int64_t length = 0;
    if (updates) {
      place.template load_projected<kGates>(step, unit.projected);
      place.template load_gates<kGates>(layer_.unit_weights, unit.weights);
      unit.hidden = previous[at];
      unit.memory = states_.memory[at];
      length = place.exists() ? layer_.length(place.entry) : 0;
    }
    multiply<kPhase>(previous + kPhase * states_.size, first_entry);
    __syncthreads();
    if (updates) {
#pragma unroll
      for (int n = 0; n < kWarps * kSums; ++n) {
        unit.sums[n % kSums] +=
            shared().partial_sums[n / kSums][n % kSums][thread / kPanelUnits][thread % kPanelUnits];
      }
      update<kPhase>(place, step, length, unit, previous + (kPhase + 1) * states_.size + at);
    }
    // Also keeps the idle warps from asking for the next state long before it can be there.
    __syncthreads();
  }

 private:
  using Product = Deep<Arithmetic>;
  using Number = typename Arithmetic::Number;

  __device__ static SharedMemory<T, Arithmetic, kGates>& shared() {
    return *reinterpret_cast<SharedMemory<T, Arithmetic, kGates>*>(ptx::shared_memory());
  }

  __device__ int64_t row_of(int entry) const {
    return (direction_ * layer_.batch + entry) * (chunks_ * kChunk);
  }

  // Depths 4 t to 4 t + 3 of a chunk, for unit g of one half of the panel.
  __device__ Packet<Number, 4> read_fragment(int chunk, int gate, int half) const {
    const int k = (gate * chunks_ + chunk) * kChunk + 4 * lane_in_group();
    const T* from = weights_ + int64_t{k} * kPanelUnits + 8 * half + lane_group();
    T numbers[] = {from[0], from[kPanelUnits], from[2 * kPanelUnits], from[3 * kPanelUnits]};
    if constexpr (std::is_same_v<Arithmetic, SplitTf32>) {
      for (T& number : numbers) number += 0;  // which makes a NaN quiet
    }
    return narrowed<Number, 4>(numbers);
  }

  // Waits for this lane's numbers in the chunks from `first` on.
  __device__ void await_state(const T* row, int first, Packet<T, 4>* state) const {
    bool missing[kChunksInFlight];
#pragma unroll
    for (int i = 0; i < kChunksInFlight; ++i) missing[i] = first + i * kWarps < chunks_;
    for (bool waits = true; waits;) {
#pragma unroll
      for (int n = 0; n < 4 * kChunksInFlight; n += 16 / sizeof(T)) {
        const T* from = row + (first + n / 4 * kWarps) * kChunk + 4 * lane_in_group() + n % 4;
        if (missing[n / 4]) ptx::load_volatile(state[n / 4].items + n % 4, from);
      }
      waits = false;
#pragma unroll
      for (int i = 0; i < kChunksInFlight; ++i) {
        const T* items = state[i].items;
        missing[i] = is_mark(items[0]) | is_mark(items[1]) | is_mark(items[2]) | is_mark(items[3]);
        waits |= missing[i];
      }
    }
  }

  template <int kPhase, class Fragment>
  __device__ void add_chunks(int first, const Packet<T, 4>* state, typename Arithmetic::Sum* sums,
                             const Fragment& fragment) const {
    constexpr int kSums = gates_in_phase(kCell, kPhase);
#pragma unroll
    for (int i = 0; i < kChunksInFlight; ++i) {
      const int chunk = first + i * kWarps;
      if (chunk >= chunks_) break;
      const auto right = narrowed<Number, 4>(state[i].items);
#pragma unroll
      for (int n = 0; n < kSums; ++n) {
        const int gate = first_gate(kPhase) + n;
        Product::add(sums[n], {fragment(chunk, gate, 0), fragment(chunk, gate, 1)}, right);
      }
    }
  }

  template <int kPhase>
  __device__ void multiply(const T* hidden, int first_entry) const {
    constexpr int kSums = gates_in_phase(kCell, kPhase);
    const int entry = first_entry + lane_group();
    typename Arithmetic::Sum sums[kSums];
    for (int first = warp_id(); first < chunks_; first += kWarps * kChunksInFlight) {
      Packet<T, 4> state[kChunksInFlight] = {};
      if (entry < layer_.batch) await_state(hidden + row_of(entry), first, state);
      __syncwarp();
      if (states_.is_resident) {
        add_chunks<kPhase>(first, state, sums, [](int chunk, int gate, int half) {
          return shared().resident()[chunk][gate][half][lane_id()];
        });
      } else {
        add_chunks<kPhase>(first, state, sums, [&](int chunk, int gate, int half) {
          return read_fragment(chunk, gate, half);
        });
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * kSums; ++n) {
      shared().partial_sums[warp_id()][n / 4][2 * lane_in_group() + n % 2]
                           [lane_group() + n % 4 / 2 * 8] = sums[n / 4][n % 4];
    }
  }

  // An entry past its length, and a unit in the padding, keeps its state.
  template <int kPhase>
  __device__ void update(const UnitPlace<T>& place, int step, int64_t length,
                         Unit<DeviceMath<T>>& unit, T* result) const {
    const int64_t time = layer_.time_of(step, direction_);
    const bool active = time < length;
    const T hidden =
        active ? unmarked(advance<kCell, kPhase>(layer_, direction_, unit)) : unit.hidden;
    *const_cast<volatile T*>(result) = hidden;
    states_.memory[row_of(place.entry) + place.unit] = unit.memory;
    if (kPhase + 1 < phase_count(kCell)) return;
    place.store_y(time, active ? hidden : 0);
    if (step + 1 == layer_.steps) {
      place.store_final(layer_.y_h, hidden);
      place.store_final(layer_.y_c, unit.memory);
    }
  }

  const Recurrence<T>& layer_;
  const States<T>& states_;
  int chunks_;
  int direction_;
  int panel_;
  const T* weights_;
};

template <class T, class Arithmetic, Cell kCell, int kPhase>
__device__ void run_phase(const Recurrence<T>& layer, const States<T>& states, int step) {
  const int panels = static_cast<int>(layer.directions * layer.panels());
  for (int index = static_cast<int>(blockIdx.x); index < panels; index += gridDim.x) {
    const Panel<T, Arithmetic, kCell> panel(layer, states, index);
    for (int entry = blockIdx.y * kEntries; entry < layer.batch; entry += gridDim.y * kEntries) {
      panel.template run<kPhase>(step, entry);
    }
  }
}

template <class T, class Arithmetic, Cell kCell>
__global__ void __launch_bounds__(kWarps* kWarpSize, 1)
    recur_in_grid(const __grid_constant__ Recurrence<T> layer,
                  const __grid_constant__ States<T> states) {
  if (states.is_resident) {
    Panel<T, Arithmetic, kCell>(layer, states, static_cast<int>(blockIdx.x)).copy_weights();
  }
  for (int step = 0; step < layer.steps; ++step) {
    run_phase<T, Arithmetic, kCell, 0>(layer, states, step);
    if constexpr (phase_count(kCell) == 2) run_phase<T, Arithmetic, kCell, 1>(layer, states, step);
  }
}

template <class T, class Arithmetic, Cell kCell>
void start(Context& device, const Recurrence<T>& layer) {
  using Shared = SharedMemory<T, Arithmetic, gate_count(kCell)>;
  const cudaDeviceProp& gpu = device.properties();
  const int panels = checked_int(layer.directions * layer.panels());
  const size_t resident_bytes =
      sizeof(Shared) + layer.panels() * sizeof(typename Shared::Fragments);
  const int64_t results = 1 + layer.steps * phase_count(kCell);

  States<T> states{};
  states.memory = static_cast<T*>(device.workspace(
      checked_bytes(sizeof(T), {1 + results, layer.directions, layer.batch, layer.padded()})));
  states.size = layer.directions * layer.batch * layer.padded();
  states.history = states.memory + states.size;
  states.is_resident = layer.steps > 1 && panels <= gpu.multiProcessorCount &&
                       resident_bytes <= capability_of(device).shared_bytes;

  LaunchShape fill = device.threads_for(results * states.size / 8);
  fill.overlaps = true;
  device.launch(prepare_states<T>, fill, layer, states, results * states.size,
                device.fault(layer.where, kBadLength));

  const int across = std::min(panels, gpu.multiProcessorCount);
  const int down =
      std::min(checked_int(ceil_div(layer.batch, kEntries)), gpu.multiProcessorCount / across);
  device.launch(recur_in_grid<T, Arithmetic, kCell>,
                {.grid = dim3(across, down),
                 .block = dim3(kWarps * kWarpSize),
                 .shared_bytes = states.is_resident ? resident_bytes : sizeof(Shared),
                 .cooperative = true},
                layer, states);
}

template <class T, class Arithmetic>
void start(Context& device, const Recurrence<T>& layer) {
  with_cell(layer.cell, [&]<Cell kCell>() { start<T, Arithmetic, kCell>(device, layer); });
}

}  // namespace

template <class T>
void recur(Context& device, const Recurrence<T>& layer) {
  checked_int(std::max({layer.steps, layer.batch, gate_count(layer.cell) * layer.padded()}));
  if (layer.batch == 0) return;
  if constexpr (std::is_same_v<T, double>) {
    start<T, Shuffled<T>>(device, layer);
  } else if (!recur_in_registers(device, layer)) {
    switch (layer.rounding) {
      case OperandRounding::kNone: return start<T, SplitTf32>(device, layer);
      case OperandRounding::kTf32: return start<T, Tf32>(device, layer);
      case OperandRounding::kFloat16: return start<T, SixteenBit<Float16>>(device, layer);
    }
  }
}

template void recur(Context&, const Recurrence<float>&);
template void recur(Context&, const Recurrence<double>&);

}  // namespace onnxc::cuda
