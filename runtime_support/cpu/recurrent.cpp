#include "onnxc/cpu/recurrent.h"

#include <algorithm>
#include <bit>
#include <string>

#include "onnxc/cpu/each_isa.h"

#ifndef ONNXC_RECURRENT_SHARED
#define ONNXC_RECURRENT_SHARED
namespace onnxc::cpu {
namespace {

// Multiply-adds that pay for a hand-over to another thread within a step, and for waking one.
constexpr int64_t kWorkPerShareOfStep = 1 << 19;
constexpr int64_t kWorkPerTask = 1 << 23;

// Batch entries [begin, end) of one direction, which depend on no others.
template <class T>
struct Task {
  int64_t direction;
  int64_t begin;
  int64_t end;
  // Each is [batch, padded].
  T* hidden;
  T* spare;
  T* memory;
};

template <class T>
void load_state(const Recurrence<T>& layer, const Task<T>& task, const T* given, T* state) {
  std::fill(state + task.begin * layer.padded(), state + task.end * layer.padded(), T{0});
  for (int64_t entry = task.begin; given != nullptr && entry < task.end; ++entry) {
    std::copy_n(given + layer.state_at(task.direction, entry), layer.hidden,
                state + entry * layer.padded());
  }
}

template <class T>
void store_state(const Recurrence<T>& layer, const Task<T>& task, const T* state, T* result) {
  for (int64_t entry = task.begin; result != nullptr && entry < task.end; ++entry) {
    T* row = result + layer.state_at(task.direction, entry);
    if (layer.length(entry) == 0) {
      std::fill_n(row, layer.hidden, T{0});
    } else {
      std::copy_n(state + entry * layer.padded(), layer.hidden, row);
    }
  }
}

}  // namespace
}  // namespace onnxc::cpu
#endif

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

namespace hn = simd::hn;

#include "onnxc/recurrence_cells.h"

struct FloatMath {
  using Element = float;
  using Value = simd::Float;
  static constexpr int kLanes = simd::kLanes;
  static Value load(const float* from) { return simd::load(from); }
  static void store(float* to, Value x) { simd::store(to, x); }
  static Value splat(float x) { return simd::splat(x); }
  static Value if_less(Value a, Value b, Value yes, Value no) {
    return simd::select(simd::less(a, b), yes, no);
  }
  HWY_INLINE static Value sigmoid(Value x) { return simd::sigmoid(x); }
  HWY_INLINE static Value tanh(Value x) { return simd::tanh(x); }
  static Value expm1(Value x) { return simd::expm1(x); }
  static Value exp(Value x) { return simd::exp(x); }
  static Value log1p(Value x) { return simd::log1p(x); }
};

struct DoubleMath : ScalarMath<double> {
  static constexpr int kLanes = 1;
  static double load(const double* from) { return *from; }
  static void store(double* to, double x) { *to = x; }
};

template <class T>
using MathFor = std::conditional_t<sizeof(T) == 4, FloatMath, DoubleMath>;

template <class T>
constexpr int kVectorsPerGate = kPanelUnits * sizeof(T) / sizeof(simd::Float);
constexpr int kAccumulators = simd::kRegisters * 3 / 4;
template <class T>
constexpr int kMaxRows = std::min(6, kAccumulators / kVectorsPerGate<T>);

// The recurrent products of a few batch entries with one panel.
template <class T>
using Sums = T[kMaxRows<T>][4 * kPanelUnits];

template <class T>
struct Operands {
  const T* states;   // [rows, padded]
  const T* weights;  // [gates, padded, kPanelUnits]
  const T* ahead;    // [padded, kPanelUnits], to be prefetched meanwhile
  int64_t padded;
  int64_t depth;
};

template <class T, int kRows, int kGates>
HWY_NOINLINE void multiply_tile(const Operands<T>& operands, int first, Sums<T>& sums) {
  constexpr int kPerGate = kVectorsPerGate<T>;
  constexpr int kVectors = kGates * kPerGate;
  constexpr int kLanes = kPanelUnits / kPerGate;
  const hn::ScalableTag<T> tag;
  hn::Vec<decltype(tag)> totals[kRows][kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) totals[i / kVectors][i % kVectors] = hn::Zero(tag);

  const int64_t padded = operands.padded;
  const T* weights = operands.weights + first * padded * kPanelUnits;
  HWY_UNROLL(2)
  for (int64_t k = 0; k < operands.depth; ++k) {
    if (kRows > 2) __builtin_prefetch(operands.ahead + k * kPanelUnits, 0, 2);
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int v = i % kVectors;
      const T* from = weights + (v / kPerGate * padded + k) * kPanelUnits + v % kPerGate * kLanes;
      totals[row][v] = hn::MulAdd(hn::Set(tag, operands.states[row * padded + k]),
                                  hn::LoadU(tag, from), totals[row][v]);
    }
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(totals[i / kVectors][i % kVectors], tag,
               &sums[i / kVectors][first * kPanelUnits + i % kVectors * kLanes]);
  }
}

// One batch entry is bound by the cache, which is quickest at a single forward stream.
template <class T>
HWY_INLINE void multiply_row(const Operands<T>& operands, int gates, T* sums) {
  constexpr int kPerGate = kVectorsPerGate<T>;
  constexpr int kLanes = kPanelUnits / kPerGate;
  constexpr int kChains = 8;
  const hn::ScalableTag<T> tag;
  const T* weights = operands.weights;
  for (int gate = 0; gate < gates; ++gate) {
    hn::Vec<decltype(tag)> totals[kChains];
    HWY_UNROLL(8)
    for (auto& total : totals) total = hn::Zero(tag);
    for (int64_t k = 0; k < operands.padded; k += kChains / kPerGate) {
      HWY_UNROLL(8)
      for (int i = 0; i < kChains; ++i, weights += kLanes) {
        totals[i] = hn::MulAdd(hn::Set(tag, operands.states[k + i / kPerGate]),
                               hn::LoadU(tag, weights), totals[i]);
      }
    }
    HWY_UNROLL(8)
    for (int i = kChains - 1; i >= kPerGate; --i) {
      const int into = i - static_cast<int>(std::bit_floor(static_cast<unsigned>(i)));
      totals[into] = hn::Add(totals[into], totals[i]);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kPerGate; ++i)
      hn::StoreU(totals[i], tag, sums + gate * kPanelUnits + i * kLanes);
  }
}

// Takes as many gates at once as the registers hold.
template <class T, int kGates, int kRows = kMaxRows<T>>
HWY_INLINE void multiply(int64_t rows, const Operands<T>& operands, Sums<T>& sums) {
  if constexpr (kRows == 1) {
    multiply_row(operands, kGates, sums[0]);
  } else {
    if (rows < kRows) return multiply<T, kGates, kRows - 1>(rows, operands, sums);
    constexpr int kRoom = kAccumulators / (kRows * kVectorsPerGate<T>);
    constexpr int kAtOnce = kRoom >= kGates ? kGates : kRoom >= 2 && kGates == 4 ? 2 : 1;
    for (int gate = 0; gate < kGates; gate += kAtOnce) {
      multiply_tile<T, kRows, kAtOnce>(operands, gate, sums);
    }
  }
}

// One phase of one step. It multiplies `from` and writes `to`.
template <class T, Cell kCell, int kPhase>
struct Phase {
  using Math = MathFor<T>;
  static constexpr int kAllGates = gate_count(kCell);
  static constexpr int kGates = gates_in_phase(kCell, kPhase);
  static constexpr bool kEndsStep = kPhase + 1 == phase_count(kCell);

  const Recurrence<T>& layer;
  const Task<T>& task;
  int64_t time;
  const T* from;
  T* to;

  void update(int64_t entry, int64_t panel, const T* sums) const {
    const int64_t columns = layer.panel_at(task.direction, panel);
    const T* projected = layer.projected + layer.projected_at(time, entry) + columns;
    const int64_t at = entry * layer.padded() + panel * kPanelUnits;
    for (int lane = 0; lane < kPanelUnits; lane += Math::kLanes) {
      Unit<Math> unit;
      HWY_UNROLL(4)
      for (int gate = 0; gate < kAllGates; ++gate) {
        const int offset = gate * kPanelUnits + lane;
        unit.projected[gate] = Math::load(projected + offset);
        unit.sums[gate] = gate < kGates ? Math::load(sums + offset) : Math::splat(0);
        unit.weights[gate] = layer.unit_weights == nullptr
                                 ? Math::splat(0)
                                 : Math::load(layer.unit_weights + columns + offset);
      }
      unit.hidden = Math::load(task.hidden + at + lane);
      unit.memory = Math::load(task.memory + at + lane);
      Math::store(to + at + lane, advance<kCell, kPhase>(layer, task.direction, unit));
      Math::store(task.memory + at + lane, unit.memory);
    }
  }

  void finish(int64_t entry, int64_t panel, const T* sums) const {
    const int64_t first = panel * kPanelUnits;
    const int64_t at = entry * layer.padded() + first;
    const bool active = time < layer.length(entry);
    if (active) {
      update(entry, panel, sums);
    } else if (to != task.hidden) {
      std::copy_n(task.hidden + at, kPanelUnits, to + at);
    }
    if (!kEndsStep || layer.y == nullptr) return;
    T* y = layer.y + layer.y_at(time, task.direction, entry) + first;
    const int64_t units = std::min<int64_t>(kPanelUnits, layer.hidden - first);
    if (!active) {
      std::fill_n(y, units, T{0});
    } else if (units == kPanelUnits) {
      __builtin_memcpy(y, to + at, sizeof(T) * kPanelUnits);
    } else {
      std::copy_n(to + at, units, y);
    }
  }

  // What finish() touches comes from far away, so it travels while the products run.
  HWY_INLINE void prefetch(int64_t entry, int64_t panel) const {
    const T* projected =
        layer.projected + layer.projected_at(time, entry) + layer.panel_at(task.direction, panel);
    for (int gate = 0; gate < kAllGates; ++gate) __builtin_prefetch(projected + gate * kPanelUnits);
    if (layer.y != nullptr) {
      __builtin_prefetch(layer.y + layer.y_at(time, task.direction, entry) + panel * kPanelUnits,
                         1);
    }
  }

  const T* weights_of(int64_t panel, int64_t gate) const {
    return layer.weights +
           (layer.panel_at(task.direction, panel) + (first_gate(kPhase) + gate) * kPanelUnits) *
               layer.padded();
  }

  // While the first tiles of rows multiply, each fetches one gate of panel `next`.
  void run_panel(int64_t panel, int64_t next) const {
    int64_t tiles = (task.end - task.begin + kMaxRows<T> - 1) / kMaxRows<T>;
    for (int64_t entry = task.begin, tile = 0; entry < task.end; --tiles, ++tile) {
      const int64_t rows = tiles == 1 ? task.end - entry : (task.end - entry + tiles - 1) / tiles;
      for (int64_t row = 0; row < rows; ++row) prefetch(entry + row, panel);
      alignas(64) Sums<T> sums;
      multiply<T, kGates>(rows,
                          {.states = from + entry * layer.padded(),
                           .weights = weights_of(panel, 0),
                           .ahead = tile < kGates ? weights_of(next, tile) : weights_of(panel, 0),
                           .padded = layer.padded(),
                           .depth = layer.hidden},
                          sums);
      for (int64_t row = 0; row < rows; ++row) finish(entry++, panel, sums[row]);
    }
  }

  // Steps walk the panels in alternating order, so each starts with those that are still in cache.
  void operator()(int64_t begin, int64_t end) const {
    for (int64_t done = 0; done < end - begin; ++done) {
      const int64_t panel = time % 2 == 0 ? begin + done : end - 1 - done;
      run_panel(panel, std::clamp(time % 2 == 0 ? panel + 1 : panel - 1, begin, end - 1));
    }
  }
};

template <class T, Cell kCell>
void run_steps(Context& host, const Recurrence<T>& layer, Task<T>& task, int64_t panel_grain) {
  for (int64_t step = 0; step < layer.steps; ++step) {
    host.stop_if_cancelled();
    const int64_t time = layer.time_of(step, task.direction);
    host.parallel_for(layer.panels(), panel_grain,
                      Phase<T, kCell, 0>{layer, task, time, task.hidden, task.spare});
    if constexpr (phase_count(kCell) == 2) {
      host.parallel_for(layer.panels(), panel_grain,
                        Phase<T, kCell, 1>{layer, task, time, task.spare, task.hidden});
    } else {
      std::swap(task.hidden, task.spare);
    }
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

template <class T>
void run_task(Context& host, const Recurrence<T>& layer, Task<T> task, int64_t panel_grain) {
  load_state(layer, task, layer.initial_h, task.hidden);
  load_state(layer, task, layer.initial_c, task.memory);
  with_cell(layer.cell, [&]<Cell kCell>() {
    ONNXC_DISPATCH(run_steps<T, kCell>)(host, layer, task, panel_grain);
  });
  store_state(layer, task, task.hidden, layer.y_h);
  store_state(layer, task, task.memory, layer.y_c);
}

}  // namespace

// Threads share out the panels of each step when it is large enough. Otherwise they take whole
// directions and batch entries, which need no synchronisation between steps.
template <class T>
void recur(Context& host, const Recurrence<T>& layer) {
  for (int64_t entry = 0; entry < layer.batch; ++entry) {
    if (layer.length(entry) < 0 || layer.length(entry) > layer.steps) {
      fail((std::string(layer.where) + ": " + kBadLength).c_str(),
           {layer.length(entry), layer.steps});
    }
  }
  if (layer.batch == 0) return;
  T* const states = static_cast<T*>(
      host.workspace(checked_bytes(sizeof(T), {layer.directions, 3, layer.batch, layer.padded()})));
  const int64_t state_size = layer.batch * layer.padded();
  const int64_t panel_work = gate_count(layer.cell) * kPanelUnits * layer.padded();
  const int64_t step_grain = 1 + kWorkPerShareOfStep / panel_work / layer.batch;
  const bool shares_steps = layer.panels() / step_grain >= host.threads();

  const auto run_entries = [&](int64_t begin, int64_t end) {
    for (int64_t direction = begin / layer.batch; direction * layer.batch < end; ++direction) {
      const int64_t base = direction * layer.batch;
      T* const state = states + 3 * direction * state_size;
      run_task(host, layer,
               {direction, std::max(begin, base) - base, std::min(end - base, layer.batch), state,
                state + state_size, state + 2 * state_size},
               step_grain);
    }
  };
  const int64_t entries = layer.directions * layer.batch;
  const int64_t worthwhile = 1 + kWorkPerTask / panel_work / layer.panels() / (layer.steps + 1);
  host.parallel_for(entries,
                    shares_steps ? entries : std::max(worthwhile, entries / host.threads()),
                    run_entries);
}

template void recur(Context&, const Recurrence<float>&);
template void recur(Context&, const Recurrence<double>&);

}  // namespace onnxc::cpu
#endif
