#include "onnxc/cpu/recurrent.h"

#include <algorithm>
#include <string>

#include "cpu/blocking.h"
#include "cpu/paired.h"
#include "onnxc/cpu/each_isa.h"

#ifndef ONNXC_RECURRENT_SHARED
#define ONNXC_RECURRENT_SHARED
namespace onnxc::cpu {
namespace {

static_assert(kPanelUnits == kPanel, "R is packed as any other weights are");

// Multiply-adds that pay for waking another thread.
constexpr int64_t kWorkPerTask = 1 << 23;

// What one entry reads and writes in a phase of a step.
template <class T>
struct EntryStep {
  const Recurrence<T>& layer;
  int64_t direction;
  const T* projected;
  const T* unit_weights;  // or null
  const T* hidden;
  T* memory;
  T* to;
  T* y;  // or null

  void clear_output(int64_t begin, int64_t end) const {
    if (y == nullptr) return;
    std::fill(y + begin * kPanelUnits, y + std::min(end * kPanelUnits, layer.hidden), T{0});
  }

  // Past its length, an entry keeps its state.
  void skip(int64_t begin, int64_t end) const {
    const int64_t first = begin * kPanelUnits;
    if (to != hidden) std::copy(hidden + first, hidden + end * kPanelUnits, to + first);
    clear_output(begin, end);
  }
};

// Batch entries [begin, end) of one direction, which depend on no others.
template <class T>
struct Task {
  const Recurrence<T>& layer;
  int64_t direction;
  int64_t begin;
  int64_t end;
  // Each is [batch, padded].
  T* hidden;
  T* spare;
  T* memory;

  EntryStep<T> step(int64_t time, int64_t entry, T* to) const {
    const int64_t column = layer.panel_at(direction, 0);
    const int64_t row = entry * layer.padded();
    return {layer,
            direction,
            layer.projected + layer.projected_at(time, entry) + column,
            layer.unit_weights == nullptr ? nullptr : layer.unit_weights + column,
            hidden + row,
            memory + row,
            to + row,
            layer.y == nullptr ? nullptr : layer.y + layer.y_at(time, direction, entry)};
  }

  void load(const T* given, T* state) const {
    std::fill(state + begin * layer.padded(), state + end * layer.padded(), T{0});
    for (int64_t entry = begin; given != nullptr && entry < end; ++entry) {
      std::copy_n(given + layer.state_at(direction, entry), layer.hidden,
                  state + entry * layer.padded());
    }
  }

  void store(const T* state, T* result) const {
    for (int64_t entry = begin; result != nullptr && entry < end; ++entry) {
      T* row = result + layer.state_at(direction, entry);
      if (layer.length(entry) == 0) {
        std::fill_n(row, layer.hidden, T{0});
      } else {
        std::copy_n(state + entry * layer.padded(), layer.hidden, row);
      }
    }
  }
};

// The recurrent products of one entry, for the gates of a phase, from some panel on.
template <class T>
struct Sums {
  const T* data;
  int64_t panel_stride;
  int64_t gate_stride;
};

}  // namespace
}  // namespace onnxc::cpu
#endif

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/recurrent_sweep.h"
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

// Takes one panel of an entry through a phase.
template <class T, Cell kCell, int kPhase>
HWY_INLINE void finish_panel(const EntryStep<T>& step, int64_t panel, const T* sums,
                             int64_t gate_stride) {
  using Math = std::conditional_t<sizeof(T) == 4, FloatMath, DoubleMath>;
  constexpr int kAllGates = gate_count(kCell);
  const int64_t first = panel * kPanelUnits;
  for (int lane = 0; lane < kPanelUnits; lane += Math::kLanes) {
    Unit<Math> unit;
    HWY_UNROLL(4)
    for (int gate = 0; gate < kAllGates; ++gate) {
      const int64_t column = first * kAllGates + gate * kPanelUnits + lane;
      unit.projected[gate] = Math::load(step.projected + column);
      unit.sums[gate] = gate < gates_in_phase(kCell, kPhase)
                            ? Math::load(sums + gate * gate_stride + lane)
                            : Math::splat(0);
      unit.weights[gate] =
          step.unit_weights == nullptr ? Math::splat(0) : Math::load(step.unit_weights + column);
    }
    unit.hidden = Math::load(step.hidden + first + lane);
    unit.memory = Math::load(step.memory + first + lane);
    Math::store(step.to + first + lane, advance<kCell, kPhase>(step.layer, step.direction, unit));
    Math::store(step.memory + first + lane, unit.memory);
  }
  if (kPhase + 1 < phase_count(kCell) || step.y == nullptr) return;
  if (first + kPanelUnits <= step.layer.hidden) {
    __builtin_memcpy(step.y + first, step.to + first, sizeof(T) * kPanelUnits);
  } else {
    std::copy(step.to + first, step.to + step.layer.hidden, step.y + first);
  }
}

template <class T, Cell kCell, int kPhase>
void finish_panels(const EntryStep<T> step, int64_t begin, int64_t end, Sums<T> sums) {
  for (int64_t panel = begin; panel < end; ++panel, sums.data += sums.panel_stride) {
    finish_panel<T, kCell, kPhase>(step, panel, sums.data, sums.gate_stride);
  }
}

// Every step of a task of one entry. `shares` has room for a row of sums.
template <Cell kCell>
void sweep_steps(const Context& host, Task<float>& task, float* shares) {
  using Products = Sweep<gate_count(kCell)>;
  const Recurrence<float>& layer = task.layer;
  const int64_t panels = layer.panels();
  const int64_t column = layer.panel_at(task.direction, 0);
  const float* const scales = layer.balance == nullptr ? nullptr : layer.balance + column;
  const Products products(layer.weights + column * layer.padded(), panels, shares);
  products.start(task.hidden + task.begin * layer.padded());
  for (int64_t count = 0, way = 1; count < layer.steps; ++count) {
    host.stop_if_cancelled();
    const int64_t time = layer.time_of(count, task.direction);
    const EntryStep<float> step = task.step(time, task.begin, task.spare);
    if (time >= layer.length(task.begin)) {
      step.clear_output(0, panels);
      continue;
    }
    for (int64_t panel = way > 0 ? 0 : panels - 1; panel >= 0 && panel < panels; panel += way) {
      const int64_t first = panel * Products::kColumns;
      HWY_UNROLL(4)
      for (int at = 0; at < Products::kColumns; at += kPanelUnits) {
        __builtin_prefetch(step.projected + first + at);
      }
      alignas(64) float sums[Products::kColumns];
      products.multiply(panel, way, step.hidden, step.to, sums);
      HWY_UNROLL(4)
      for (int at = 0; scales != nullptr && at < Products::kColumns; at += simd::kLanes) {
        simd::store(sums + at, simd::mul(simd::load(sums + at), simd::load(scales + first + at)));
      }
      finish_panel<float, kCell, 0>(step, panel, sums, kPanelUnits);
    }
    std::swap(task.hidden, task.spare);
    way = -way;
  }
}

// The gates take longer than this in double, so it is plain.
[[maybe_unused]] void multiply_doubles(const Block<double>& block) {
  for (int64_t column = 0; column < block.columns; column += kPanel) {
    const double* b = block.b.data + column / kPanel * block.b.panel_stride;
    for (int64_t row = 0; row < block.rows; ++row) {
      double totals[kPanel] = {};
      for (int64_t k = 0; k < block.depth; ++k) {
        const double a = block.a.data[row * block.a.stride + k];
        HWY_UNROLL(16)
        for (int i = 0; i < kPanel; ++i) totals[i] += a * b[k * kPanel + i];
      }
      std::ranges::copy(totals, block.result.at(row, column).y);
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

// Runs the tasks of a layer. It owns the workspace: the states, and sums for each thread.
template <class T>
class Stepper {
 public:
  Stepper(Context& host, const Recurrence<T>& layer, int64_t panel_grain)
      : host_(host),
        layer_(layer),
        panel_grain_(panel_grain),
        columns_(layer.panel_at(1, 0)),
        block_rows_(block_rows(layer.batch, columns_, layer.padded())),
        // An odd number of cache lines, so that the rows fall on different sets.
        stride_((columns_ / kPanel | 1) * kPanel),
        thread_size_(
            block_rows_ * stride_ +
            round_up(pairing_scratch(layer.balance, block_rows_, layer.padded()), kPanel)) {
    const size_t states =
        checked_bytes(sizeof(T), {layer.directions, 3, layer.batch, layer.padded()});
    states_ = static_cast<T*>(
        host.workspace(states + checked_bytes(sizeof(T), {host.threads(), thread_size_})));
    sums_ = states_ + states / sizeof(T);
  }

  void run(int64_t direction, int64_t begin, int64_t end) const {
    const int64_t size = layer_.batch * layer_.padded();
    T* const state = states_ + 3 * direction * size;
    Task<T> task{layer_, direction, begin, end, state, state + size, state + 2 * size};
    task.load(layer_.initial_h, task.hidden);
    task.load(layer_.initial_c, task.memory);
    with_cell(layer_.cell, [&]<Cell kCell>() { run_steps<kCell>(task); });
    task.store(task.hidden, layer_.y_h);
    task.store(task.memory, layer_.y_c);
  }

 private:
  using Finish = void (*)(EntryStep<T>, int64_t begin, int64_t end, Sums<T>);

  T* my_sums() const { return sums_ + worker_of(host_) * thread_size_; }

  template <Cell kCell>
  void run_steps(Task<T>& task) const {
    if constexpr (sizeof(T) == 4 && phase_count(kCell) == 1) {
      if (task.end - task.begin == 1 && layer_.steps > 1 && panel_grain_ == layer_.panels()) {
        return ONNXC_DISPATCH(sweep_steps<kCell>)(host_, task, my_sums());
      }
    }
    for (int64_t step = 0; step < layer_.steps; ++step) {
      host_.stop_if_cancelled();
      const int64_t time = layer_.time_of(step, task.direction);
      run_phase(task, time, 0, ONNXC_DISPATCH(finish_panels<T, kCell, 0>));
      if constexpr (phase_count(kCell) == 2) {
        run_phase(task, time, 1, ONNXC_DISPATCH(finish_panels<T, kCell, 1>));
      } else {
        std::swap(task.hidden, task.spare);
      }
    }
  }

  void run_phase(const Task<T>& task, int64_t time, int phase, Finish finish) const {
    const int64_t padded = layer_.padded();
    const T* const from = phase == 0 ? task.hidden : task.spare;
    T* const to = phase == 0 ? task.spare : task.hidden;
    const int64_t rows = even_rows(task.end - task.begin, block_rows_);
    host_.parallel_for(layer_.panels(), panel_grain_, [&](int64_t begin, int64_t end) {
      for (int64_t first = task.begin; first < task.end; first += rows) {
        const int64_t count = std::min(rows, task.end - first);
        Sums<T> sums = multiply(from + first * padded, count, phase,
                                layer_.panel_at(task.direction, begin), end - begin);
        for (int64_t entry = first; entry < first + count; ++entry, sums.data += stride_) {
          if (time < layer_.length(entry)) {
            finish(task.step(time, entry, to), begin, end, sums);
          } else {
            task.step(time, entry, to).skip(begin, end);
          }
        }
      }
    });
  }

  // A phase of all gates is one product. Otherwise each gate takes every third panel of weights.
  Sums<T> multiply(const T* states, int64_t rows, int phase, int64_t column, int64_t panels) const {
    const int64_t padded = layer_.padded();
    const int gates = gate_count(layer_.cell);
    const int products = phase_count(layer_.cell) == 1 ? 1 : gates_in_phase(layer_.cell, phase);
    const int together = phase_count(layer_.cell) == 1 ? gates : 1;
    const int64_t width = panels * together * kPanel;
    T* const sums = my_sums();
    for (int product = 0; product < products; ++product) {
      const Block<T> block{
          .rows = rows,
          .columns = width,
          .depth = layer_.balance != nullptr ? padded : layer_.hidden,
          .a = {states, padded},
          .b = {.data = layer_.weights + (column + (first_gate(phase) + product) * kPanel) * padded,
                .panel_stride = gates / together * padded * kPanel,
                .cold = together == gates},
          .result = {sums + product * width, stride_}};
      if constexpr (sizeof(T) == 4) {
        multiply_floats(block, {layer_.balance, layer_.directions * columns_, padded, column},
                        sums + block_rows_ * stride_, {}, 0, 0);
      } else {
        ONNXC_DISPATCH(multiply_doubles)(block);
      }
    }
    return {sums, together * kPanel, products == 1 ? kPanel : width};
  }

  Context& host_;
  const Recurrence<T>& layer_;
  int64_t panel_grain_;
  int64_t columns_;  // of one direction
  int64_t block_rows_;
  int64_t stride_;
  int64_t thread_size_;
  T* states_;
  T* sums_;
};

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
  const int64_t panel_work = gate_count(layer.cell) * kPanelUnits * layer.padded();
  const int64_t step_grain = grain_for(panel_work * layer.batch);
  const bool shares_steps = host.threads() > 1 && layer.panels() / step_grain >= host.threads();
  // Each share of a step readies the states anew, so there are few.
  const int64_t panel_grain =
      shares_steps ? std::max(step_grain, layer.panels() / (2 * host.threads())) : layer.panels();
  const Stepper<T> stepper(host, layer, panel_grain);

  const auto run_entries = [&](int64_t begin, int64_t end) {
    for (int64_t direction = begin / layer.batch; direction * layer.batch < end; ++direction) {
      const int64_t base = direction * layer.batch;
      stepper.run(direction, std::max(begin, base) - base, std::min(end - base, layer.batch));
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
