// The equations of LSTM, GRU and RNN, for any Math like ScalarMath of onnxc/recurrence.h. This file
// has no guard: it is included inside a namespace, once for each instruction set that uses it.

// What one phase of a step reads and changes, for one hidden unit or one vector of them.
template <class Math>
struct Unit {
  using Value = typename Math::Value;
  Value projected[4];  // by gate
  Value weights[4];    // by gate; see Recurrence::unit_weights
  Value sums[4];       // the recurrent products of this phase's gates
  Value hidden;
  Value memory;  // an LSTM's cell state, or kResetGru's update gate between its phases
};

// Keeps a NaN in x.
template <class Math, class Value>
ONNXC_HOST_DEVICE inline Value clamp(Value x, Value low, Value high) {
  return Math::if_less(x, low, low, Math::if_less(high, x, high, x));
}

template <class Math, class Value>
[[gnu::noinline]] ONNXC_HOST_DEVICE Value activate(Activation function, Value alpha, Value beta,
                                                   Value x) {
  const Value zero = Math::splat(0);
  const Value one = Math::splat(1);
  const Value positive = Math::if_less(x, zero, zero, x);
  const Value magnitude = Math::if_less(x, zero, zero - x, x);
  switch (function) {
    case Activation::kSigmoid: return Math::sigmoid(x);
    case Activation::kTanh: return Math::tanh(x);
    case Activation::kRelu: return positive;
    case Activation::kAffine: return alpha * x + beta;
    case Activation::kLeakyRelu: return Math::if_less(x, zero, alpha * x, x);
    case Activation::kThresholdedRelu: return Math::if_less(x, alpha, zero, x);
    case Activation::kScaledTanh: return alpha * Math::tanh(beta * x);
    case Activation::kHardSigmoid: return clamp<Math>(alpha * x + beta, zero, one);
    case Activation::kElu: return Math::if_less(x, zero, alpha * Math::expm1(x), x);
    case Activation::kSoftsign: return x / (one + magnitude);
    case Activation::kSoftplus: return positive + Math::log1p(Math::exp(zero - magnitude));
  }
  return x;
}

// The equations of one direction. With kPlain they hold no branch, so that the gates overlap.
template <class Math, Cell kCell, bool kPlain>
struct Equations {
  using Value = typename Math::Value;
  enum Slot { kF, kG, kH };

  const Recurrence<typename Math::Element>& layer;
  int64_t direction;

  template <Slot kSlot>
  [[gnu::always_inline]] ONNXC_HOST_DEVICE Value apply(Value x) const {
    if constexpr (kPlain) {
      return kSlot == kF && kCell != Cell::kRnn ? Math::sigmoid(x) : Math::tanh(x);
    } else {
      if (kSlot != kH) x = clamp<Math>(x, Math::splat(-layer.clip), Math::splat(layer.clip));
      const int64_t position = direction * kActivationsPerDirection + kSlot;
      return activate<Math>(layer.activations[position], Math::splat(layer.alphas[position]),
                            Math::splat(layer.betas[position]), x);
    }
  }

  [[gnu::always_inline]] ONNXC_HOST_DEVICE Value gate(const Unit<Math>& unit, int index) const {
    Value sum = unit.projected[index] + unit.sums[index];
    if (kCell == Cell::kLstm && !kPlain && layer.unit_weights != nullptr) {
      sum = sum + unit.weights[index] * unit.memory;
    }
    return apply<kF>(sum);
  }

  [[gnu::always_inline]] ONNXC_HOST_DEVICE Value lstm(Unit<Math>& unit) const {
    const Value input = gate(unit, 0);
    const Value forget = !kPlain && layer.input_forget ? Math::splat(1) - input : gate(unit, 2);
    unit.memory = forget * unit.memory + input * apply<kG>(unit.projected[3] + unit.sums[3]);
    return gate(unit, 1) * apply<kH>(unit.memory);
  }

  [[gnu::always_inline]] ONNXC_HOST_DEVICE Value gru(const Unit<Math>& unit, Value update,
                                                     Value recurrent) const {
    const Value candidate = apply<kG>(unit.projected[2] + recurrent);
    return (Math::splat(1) - update) * candidate + update * unit.hidden;
  }

  template <int kPhase>
  [[gnu::always_inline]] ONNXC_HOST_DEVICE Value advance(Unit<Math>& unit) const {
    if constexpr (kCell == Cell::kRnn) {
      return gate(unit, 0);
    } else if constexpr (kCell == Cell::kLstm) {
      return lstm(unit);
    } else if constexpr (kCell == Cell::kGru) {
      return gru(unit, gate(unit, 0), gate(unit, 1) * (unit.sums[2] + unit.weights[2]));
    } else if constexpr (kPhase == 0) {
      unit.memory = gate(unit, 0);
      return gate(unit, 1) * unit.hidden;
    } else {
      return gru(unit, unit.memory, unit.sums[0]);
    }
  }
};

// Runs one phase, and returns what the next one multiplies: after the last, the new hidden state.
template <Cell kCell, int kPhase, class Math>
[[gnu::always_inline]] ONNXC_HOST_DEVICE inline typename Math::Value advance(
    const Recurrence<typename Math::Element>& layer, int64_t direction, Unit<Math>& unit) {
  if (layer.plain) {
    return Equations<Math, kCell, true>{layer, direction}.template advance<kPhase>(unit);
  }
  return Equations<Math, kCell, false>{layer, direction}.template advance<kPhase>(unit);
}
