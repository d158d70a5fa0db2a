// LSTM, GRU and RNN: one matrix product projects every step's input, then a kernel recurs.

#include <algorithm>
#include <cctype>

#include "compiler/dense/cpu_weights.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/support/strings.h"
#include "onnxc/recurrence.h"

namespace onnxc::frontend {
namespace {

enum Input { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

struct ActivationInfo {
  std::string_view name;
  int parameters;
  float alpha;
  float beta;
};

constexpr ActivationInfo kGateActivations[] = {
#define ONNXC_X(name, parameters, alpha, beta) {#name, parameters, alpha, beta},
    ONNXC_ACTIVATIONS(ONNXC_X)
#undef ONNXC_X
};

const ActivationInfo& find_activation(const std::string& name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const ActivationInfo& known : kGateActivations) {
    if (std::ranges::equal(known.name, name, {}, lower, lower)) return known;
  }
  refuse("'{}' is not an activation function", name);
}

// kActivationsPerDirection slots for each direction, of which a GRU or RNN leaves some unused.
struct Activations {
  std::vector<std::string> enumerators;
  Exprs alphas;
  Exprs betas;
  bool are_default = true;
};

Activations read_activations(Op& op, Cell cell, int directions, Type type) {
  const size_t used = cell == Cell::kLstm ? 3 : cell == Cell::kRnn ? 1 : 2;
  const std::vector<std::string> names = op.strings("activations");
  // RNN's default, which exporters copy, lists two whatever the direction.
  if (!names.empty() && names.size() != used * directions &&
      !(cell == Cell::kRnn && names.size() == 2)) {
    refuse("activations has {} entries, expected {}", names.size(), used * directions);
  }
  const std::vector<float> alphas = op.reals("activation_alpha");
  const std::vector<float> betas = op.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  Activations result;
  for (int direction = 0; direction < directions; ++direction) {
    for (size_t slot = 0; slot < kActivationsPerDirection; ++slot) {
      const std::string usual = slot == 0 && cell != Cell::kRnn ? "Sigmoid" : "Tanh";
      ActivationInfo info =
          find_activation(names.empty() || slot >= used ? usual : names[direction * used + slot]);
      if (info.parameters >= 1 && alpha != alphas.end()) info.alpha = *alpha++;
      if (info.parameters >= 2 && beta != betas.end()) info.beta = *beta++;
      result.enumerators.push_back("onnxc::Activation::k" + std::string(info.name));
      result.alphas.push_back(cast(Expr(double{info.alpha}), type));
      result.betas.push_back(cast(Expr(double{info.beta}), type));
      result.are_default &= info.name == usual;
    }
  }
  return result;
}

class Layer {
 public:
  Layer(Op& op, Cell cell)
      : op_(op),
        cell_(cell),
        gates_(gate_count(cell)),
        type_(arithmetic_type(op.input(kX).type())) {
    read_direction();
    const int64_t layout = op.integer_or("layout", 0);
    if (layout != 0 && layout != 1) refuse("layout is {}, expected 0 or 1", layout);
    batch_first_ = layout == 1;
    if (op.has("output_sequence")) op.has_no_effect("output_sequence");
    check_shapes();
  }

  void lower() {
    const Tensor projected = project();
    const dense::PackedFilters weights = pack_recurrent_weights();
    const Tensor unit_weights = pack_unit_weights();
    const Tensor initial_h = state(kInitialH);
    const Tensor initial_c = state(kInitialC);

    CallBuilder call("recurrent", "recur", {type_});
    describe(call);
    call.input("projected", projected).input("weights", weights.panels);
    call.input("balance", weights.balance);
    call.input("unit_weights", unit_weights).input("lengths", op_.input(kLengths));
    call.input("initial_h", initial_h).input("initial_c", initial_c);
    const auto output = [&](int position, const char* name, const Shape& shape) {
      return op_.has_output(position) ? call.output(name, type_, shape) : Tensor();
    };
    const Tensor y = output(0, "y", {steps_, directions_, batch_, hidden_});
    const Tensor y_h = output(1, "y_h", {directions_, batch_, hidden_});
    const Tensor y_c = output(2, "y_c", {directions_, batch_, hidden_});
    call.finish();

    deliver(0, y, {2, 0, 1, 3});
    deliver(1, y_h, {1, 0, 2});
    deliver(2, y_c, {1, 0, 2});
  }

 private:
  void read_direction() {
    const std::string direction = op_.string("direction");
    reverse_ = direction == "reverse";
    directions_ = direction == "bidirectional" ? 2 : 1;
    // The first GRU schema misspells its default.
    const bool forward = direction == "forward" || (direction == "foward" && op_.version() == 1);
    if (!forward && !reverse_ && directions_ == 1) {
      refuse("direction is '{}', expected forward, reverse or bidirectional", direction);
    }
  }

  void check_shapes() {
    const Tensor x = op_.input(kX);
    require_rank(x, 3, "X");
    require_rank(op_.input(kR), 3, "R");
    steps_ = x.dim(batch_first_ ? 1 : 0);
    batch_ = x.dim(batch_first_ ? 0 : 1);
    hidden_ = op_.has("hidden_size") ? as_size(op_.integer("hidden_size"), "hidden_size")
                                     : op_.input(kR).dim(2);
    require(hidden_ > 0, "hidden_size is {}, expected at least 1", {hidden_});
    panels_ = ceil_div(hidden_, kPanelUnits);

    const auto check = [&](Input input, const Shape& expected, const char* name) {
      if (op_.has_input(input)) require_shape(op_.input(input), expected, name);
    };
    const Shape state =
        batch_first_ ? Shape{batch_, directions_, hidden_} : Shape{directions_, batch_, hidden_};
    check(kW, {directions_, gates_ * hidden_, x.dim(2)}, "W");
    check(kR, {directions_, gates_ * hidden_, hidden_}, "R");
    check(kB, {directions_, 2 * gates_ * hidden_}, "B");
    check(kLengths, {batch_}, "sequence_lens");
    check(kInitialH, state, "initial_h");
    check(kInitialC, state, "initial_c");
    check(kPeepholes, {directions_, 3 * hidden_}, "P");
  }

  void describe(CallBuilder& call) {
    constexpr const char* kCellNames[] = {"kRnn", "kGru", "kResetGru", "kLstm"};
    const Activations activations = read_activations(op_, cell_, directions_, type_);
    const bool input_forget = op_.flag("input_forget");
    const bool clips = op_.has("clip");
    if (clips && !(op_.real("clip") > 0))
      refuse("clip is {}, expected more than 0", op_.real("clip"));
    call.code("cell", text("onnxc::Cell::{}", kCellNames[static_cast<int>(cell_)]));
    call.scalar("steps", steps_).scalar("batch", batch_).scalar("hidden", hidden_);
    call.scalar("directions", directions_).flag("reverse", reverse_);
    call.flag("plain",
              activations.are_default && !input_forget && !clips && !op_.has_input(kPeepholes));
    call.flag("input_forget", input_forget);
    const Precision precision = op_.options().precision;
    call.code("rounding", precision == Precision::kFp32   ? "onnxc::OperandRounding::kNone"
                          : precision == Precision::kFp16 ? "onnxc::OperandRounding::kFloat16"
                                                          : "onnxc::OperandRounding::kTf32");
    call.scalar("clip", clips ? cast(Expr(op_.real("clip")), type_) : highest(type_));
    call.code("activations", "{" + join(activations.enumerators) + "}");
    call.list("alphas", activations.alphas).list("betas", activations.betas).where();
  }

  // A tensor [directions, panels, gates, middle..., kPanelUnits] of element(index, row), where
  // `row` is the unit's position in ONNX's order. Padding is zero.
  Tensor by_panels(const Shape& middle, FunctionRef<Expr(const Index&, Expr)> element) const {
    const Shape shape = joined(joined({directions_, panels_, gates_}, middle), {kPanelUnits});
    return compute(shape, type_, [&](const Index& i) {
      const Expr unit = i[1] * kPanelUnits + i.back();
      return select(unit < hidden_, widen(element(i, i[2] * hidden_ + unit)), zero());
    });
  }

  Expr zero() const { return cast(Expr(0), type_); }

  Tensor project() const {
    const Tensor w = op_.input(kW);
    const Tensor b = op_.input(kB);
    const Expr columns = directions_ * panels_ * gates_ * kPanelUnits;
    const Tensor packed =
        by_panels({w.dim(2)}, [&](const Index& i, Expr row) { return w(i[0], row, i[3]); });
    const Tensor x = widen(op_.input(kX));
    const Tensor product =
        dense::matmul(batch_first_ ? transpose(x, {1, 0, 2}) : x,
                      reshape(transpose(packed, {3, 0, 1, 2, 4}), {x.dim(2), columns}));
    if (!b) return product;
    const Tensor bias = by_panels({}, [&](const Index& i, Expr row) {
      const Expr recurrent = widen(b(i[0], gates_ * hidden_ + row));
      return widen(b(i[0], row)) +
             (cell_ == Cell::kGru ? select(i[2] < 2, recurrent, zero()) : recurrent);
    });
    return map(product, reshape(bias, {columns}), type_,
               [](Expr sum, Expr by) { return sum + by; });
  }

  dense::PackedFilters pack_recurrent_weights() const {
    const Tensor r = op_.input(kR);
    const Expr padded = panels_ * kPanelUnits;
    const Tensor packed = by_panels({padded}, [&](const Index& i, Expr row) {
      return select(i[3] < hidden_, widen(r(i[0], row, i[3])), zero());
    });
    if (op_.options().target != Target::kCpu || type_ != kFloat32 || phase_count(cell_) != 1) {
      return {packed};
    }
    const Shape filters = {directions_ * gates_ * padded, 1, 1, padded};
    return dense::pack_balanced_filters(reshape(transpose(packed, {0, 1, 2, 4, 3}), filters),
                                        batch_);
  }

  Tensor pack_unit_weights() const {
    if (const Tensor p = op_.input(kPeepholes)) {
      return by_panels({}, [&](const Index& i, Expr row) {
        return select(i[2] < 3, widen(p(i[0], row)), zero());
      });
    }
    const Tensor b = op_.input(kB);
    if (!b || cell_ != Cell::kGru) return {};
    return by_panels({}, [&](const Index& i, Expr row) { return b(i[0], gates_ * hidden_ + row); });
  }

  Tensor state(Input input) const {
    if (!op_.has_input(input)) return {};
    const Tensor given = widen(op_.input(input));
    return batch_first_ ? transpose(given, {1, 0, 2}) : given;
  }

  void deliver(int position, Tensor result, const std::vector<int>& batch_first_order) {
    if (!result) return;
    op_.set_output(position, cast(batch_first_ ? transpose(result, batch_first_order) : result,
                                  op_.input(kX).type()));
  }

  Op& op_;
  Cell cell_;
  int gates_;
  Type type_;
  int directions_ = 1;
  bool reverse_ = false;
  bool batch_first_ = false;
  Expr steps_;
  Expr batch_;
  Expr hidden_;
  Expr panels_;
};

const Family kRecurrent([](KernelTable& table) {
  table.add("RNN", {1, 7, 14, 22}, [](Op& op) { Layer(op, Cell::kRnn).lower(); });
  table.add("LSTM", {1, 7, 14, 22}, [](Op& op) { Layer(op, Cell::kLstm).lower(); });
  table.add("GRU", {1, 3, 7, 14, 22}, [](Op& op) {
    Layer(op, op.flag("linear_before_reset") ? Cell::kGru : Cell::kResetGru).lower();
  });
});

}  // namespace
}  // namespace onnxc::frontend
