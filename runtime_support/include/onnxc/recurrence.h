#pragma once

#include <cstdint>

#include "onnxc/scalar.h"

// What the LSTM, GRU and RNN kernels of both targets are given.
namespace onnxc {

// kResetGru is the GRU without linear_before_reset. Its step has two phases, because the reset gate
// scales the hidden state before the candidate's weights multiply it.
enum class Cell : uint8_t { kRnn, kGru, kResetGru, kLstm };

ONNXC_HOST_DEVICE constexpr int gate_count(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kRnn ? 1 : 3;
}

ONNXC_HOST_DEVICE constexpr int phase_count(Cell cell) { return cell == Cell::kResetGru ? 2 : 1; }

// A phase multiplies by the weights of gates [first_gate(), first_gate() + gates_in_phase()).
ONNXC_HOST_DEVICE constexpr int first_gate(int phase) { return 2 * phase; }
ONNXC_HOST_DEVICE constexpr int gates_in_phase(Cell cell, int phase) {
  return cell == Cell::kResetGru ? 2 - phase : gate_count(cell);
}

// X(name in ONNX, parameters it takes, default alpha, default beta)
#define ONNXC_ACTIVATIONS(X)    \
  X(Sigmoid, 0, 0, 0)           \
  X(Tanh, 0, 0, 0)              \
  X(Relu, 0, 0, 0)              \
  X(Affine, 2, 1, 0)            \
  X(LeakyRelu, 1, 0.01F, 0)     \
  X(ThresholdedRelu, 1, 1, 0)   \
  X(ScaledTanh, 2, 1, 1)        \
  X(HardSigmoid, 2, 0.2F, 0.5F) \
  X(Elu, 1, 1, 0)               \
  X(Softsign, 0, 0, 0)          \
  X(Softplus, 0, 0, 0)

enum class Activation : uint8_t {
#define ONNXC_X(name, parameters, alpha, beta) k##name,
  ONNXC_ACTIVATIONS(ONNXC_X)
#undef ONNXC_X
};

// What a GPU may round the operands of a float recurrence's products to.
enum class OperandRounding : uint8_t { kNone, kTf32, kFloat16 };

// The specification's f, g and h.
inline constexpr int kActivationsPerDirection = 3;

// Hidden units are taken in panels of this many, and padded with zeros to whole panels.
inline constexpr int kPanelUnits = 16;

inline constexpr const char* kBadLength = "sequence_lens holds {}, expected 0 to {}";

// Shapes below use P for panels() and G for gate_count(cell). Gates are in ONNX's order.
template <class T>
struct Recurrence {
  Cell cell;
  int64_t steps;
  int64_t batch;
  int64_t hidden;
  int64_t directions;
  bool reverse;  // of a single direction
  bool plain;    // default activations, and no clip, peepholes or input_forget
  bool input_forget;
  OperandRounding rounding;
  T clip;
  Activation activations[2 * kActivationsPerDirection];
  T alphas[2 * kActivationsPerDirection];
  T betas[2 * kActivationsPerDirection];
  const char* where;

  const T* projected;              // [steps, batch, directions, P, G, 16]: X W' and the biases
  const T* weights;                // [directions, P, G, 16 P, 16]: R'
  const float* balance = nullptr;  // of those weights, on the CPU; see onnxc/cpu/packing.h
  // [directions, P, G, 16]: an LSTM's peepholes, if any, or kGru's recurrent biases.
  const T* unit_weights = nullptr;
  const int32_t* lengths = nullptr;  // [batch]
  const T* initial_h = nullptr;      // [directions, batch, hidden], as are the other states
  const T* initial_c = nullptr;
  T* y = nullptr;  // [steps, directions, batch, hidden]
  T* y_h = nullptr;
  T* y_c = nullptr;

  ONNXC_HOST_DEVICE int64_t panels() const { return (hidden + kPanelUnits - 1) / kPanelUnits; }
  ONNXC_HOST_DEVICE int64_t padded() const { return panels() * kPanelUnits; }
  ONNXC_HOST_DEVICE int64_t length(int64_t entry) const {
    return lengths == nullptr ? steps : lengths[entry];
  }

  // Backward passes start at the last step for every entry, which waits until its own length.
  ONNXC_HOST_DEVICE int64_t time_of(int64_t step, int64_t direction) const {
    return reverse || direction == 1 ? steps - 1 - step : step;
  }

  // Offsets of the first gate of a panel, and of the first unit of a state.
  ONNXC_HOST_DEVICE int64_t panel_at(int64_t direction, int64_t panel) const {
    return (direction * panels() + panel) * gate_count(cell) * kPanelUnits;
  }
  ONNXC_HOST_DEVICE int64_t projected_at(int64_t time, int64_t entry) const {
    return (time * batch + entry) * panel_at(directions, 0);
  }
  ONNXC_HOST_DEVICE int64_t state_at(int64_t direction, int64_t entry) const {
    return (direction * batch + entry) * hidden;
  }
  ONNXC_HOST_DEVICE int64_t y_at(int64_t time, int64_t direction, int64_t entry) const {
    return state_at(time * directions + direction, entry);
  }
};

// Calls body.template operator()<cell>().
template <class Body>
void with_cell(Cell cell, const Body& body) {
  switch (cell) {
    case Cell::kRnn: return body.template operator()<Cell::kRnn>();
    case Cell::kGru: return body.template operator()<Cell::kGru>();
    case Cell::kResetGru: return body.template operator()<Cell::kResetGru>();
    case Cell::kLstm: return body.template operator()<Cell::kLstm>();
  }
}

// One number at a time, for onnxc/recurrence_cells.h.
template <class T>
struct ScalarMath {
  using Element = T;
  using Value = T;
  ONNXC_HOST_DEVICE static T splat(T x) { return x; }
  ONNXC_HOST_DEVICE static T if_less(T a, T b, T yes, T no) { return a < b ? yes : no; }
  ONNXC_HOST_DEVICE static T sigmoid(T x) { return scalar::sigmoid(x); }
  ONNXC_HOST_DEVICE static T tanh(T x) { return scalar::tanh(x); }
  ONNXC_HOST_DEVICE static T expm1(T x) { return scalar::expm1(x); }
  ONNXC_HOST_DEVICE static T exp(T x) { return scalar::exp(x); }
  ONNXC_HOST_DEVICE static T log1p(T x) { return scalar::log1p(x); }
};

}  // namespace onnxc
