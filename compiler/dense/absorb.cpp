#include <algorithm>
#include <cmath>

#include "compiler/dense/cuda_bytes.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::dense {

using namespace ir;
using enum Primitive;

namespace {

// Takes the steps of an elementwise node into a product's weights and epilogue, innermost first.
class Absorber {
 public:
  Absorber(const passes::Elementwise& after, Tensor y, Tensor& weights, int column_axis,
           Epilogue& epilogue)
      : after_(after), y_(y), weights_(weights), column_axis_(column_axis), epilogue_(epilogue) {}

  bool take(Expr expr) {
    if (expr == after_.element) return true;
    if (expr->kind != Kind::kApply || expr->operands.size() != 2) return false;
    Expr inner = expr->operands[0];
    Expr other = expr->operands[1];
    const bool commutes = expr->primitive != kSub && expr->primitive != kDiv;
    if (commutes && after_.is_read_by(other)) std::swap(inner, other);
    if (after_.is_read_by(other) || other->has_check || !take(inner)) return false;
    switch (expr->primitive) {
      case kAdd: return add(other);
      case kSub: return add(-other);
      case kMul: return scale(other);
      case kDiv: return scale(1.0 / other);
      case kMax: return !epilogue_.high && bound(epilogue_.low, other);
      case kMin:
        if (!bound(epilogue_.high, other)) return false;
        // The upper bound wins where they cross, whichever a kernel applies first.
        if (epilogue_.low) epilogue_.low = min(epilogue_.low, other);
        return true;
      default: return false;
    }
  }

 private:
  bool is_clamped() const { return static_cast<bool>(epilogue_.low) || epilogue_.high; }
  Tensor per_column(FunctionRef<Expr(Expr)> formula) const {
    return compute({y_.dim(-1)}, y_.type(), [&](const Index& i) { return formula(i[0]); });
  }

  bool add(Expr term) {
    if (is_clamped()) return false;
    const auto is_constant = [](Expr load) { return load->value->foldable; };
    if (after_.is_per_column(term) &&
        std::ranges::all_of(find_all(term, Kind::kLoad), is_constant)) {
      const Tensor bias = epilogue_.bias;
      epilogue_.bias = per_column([&](Expr column) {
        return bias ? bias(column) + after_.at_column(term, column)
                    : after_.at_column(term, column);
      });
      return true;
    }
    if (epilogue_.addend || !after_.is_in_step(term)) return false;
    epilogue_.addend = reshape(term->value, y_.shape());
    return true;
  }

  bool scale(Expr factor) {
    if (is_clamped() || epilogue_.addend || !weights_->foldable || !after_.is_per_column(factor)) {
      return false;
    }
    const Tensor factors =
        per_column([&](Expr column) { return after_.at_column(factor, column); });
    if (!factors->foldable) return false;
    // An infinite factor would turn every weight that is 0 into NaN.
    if (!is_finite(factors)) return false;
    const Tensor weights = weights_;
    weights_ = compute(weights.shape(), weights.type(),
                       [&](const Index& i) { return weights(i) * factors(i[column_axis_]); });
    if (const Tensor bias = epilogue_.bias) {
      epilogue_.bias = per_column([&](Expr column) { return bias(column) * factors(column); });
    }
    return true;
  }

  static bool bound(Expr& limit, Expr value) {
    if (limit || !value.is_constant() || std::isnan(*value.as_real())) return false;
    limit = value;
    return true;
  }

  const passes::Elementwise& after_;
  Tensor y_;
  Tensor& weights_;
  int column_axis_;
  Epilogue& epilogue_;
};

// The product with `compute` done as part of it; null if that cannot be.
Tensor absorbed(const Node& producer, const Compute& compute, Value* source) {
  auto matmul = as_matmul(producer);
  auto conv = as_conv(producer);
  if (!matmul && !conv && !is_byte_kernel(producer)) return {};
  const Tensor y = results_of(producer)[0];
  // Columns are those of y, whatever reshapes lie between.
  Compute direct = compute;
  direct.body = rewrite(compute.body, [&](Expr part) {
    const bool reads = part->kind == Kind::kLoad && part->value == source;
    return reads ? load_flat(y.value(), offset_of(part)) : Expr();
  });
  const auto after = passes::as_elementwise(direct, y.value());
  if (after && is_byte_kernel(producer))
    return with_steps_after(producer, *after, compute.output->type);
  if (!after || compute.output->type != y.type()) return {};
  if (matmul) {
    const bool taken = Absorber(*after, y, matmul->b, 3, matmul->epilogue).take(after->body);
    return taken ? build(*matmul) : Tensor();
  }
  return Absorber(*after, y, conv->w, 0, conv->epilogue).take(after->body) ? build(*conv)
                                                                           : Tensor();
}

}  // namespace

bool is_finite(Tensor constant) {
  const Tensor total = compute({}, kFloat64, [&](const Index&) {
    return sum(constant.shape(), [&](const Index& i) { return cast(abs(constant(i)), kFloat64); });
  });
  return std::isfinite(constant_of(total)->elements<double>()[0]);
}

void absorb_epilogues(Program& program) {
  passes::SoleUses uses(program);
  replace_nodes(program.body, [&](Node& node) {
    const Compute* compute = node.as<Compute>();
    if (!compute || is_view(*compute)) return false;
    for (Value* input : inputs_of(node)) {
      const Node* producer = uses.producer_for(input, node);
      const Tensor y = producer ? absorbed(*producer, *compute, input) : Tensor();
      if (!y) continue;
      y->producer->origins = producer->origins;
      passes::add_origins(*y->producer, node);
      uses.replaces(*y->producer, node);
      redefine(compute->output, y);
      return true;
    }
    return false;
  });
}

}  // namespace onnxc::dense
