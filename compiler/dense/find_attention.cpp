#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/dense/neighbours.h"
#include "compiler/dense/softmax.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::dense {

using namespace ir;
using enum Primitive;

namespace {

constexpr int kMaxSteps = 8;
constexpr int kMostScaleBits = 8;
// Added to any score that occurs, a fill this low gives the fill again.
constexpr double kSwampingFill = -1e30;

// Works backward from the product of weights and values.
class AttentionFinder {
 public:
  AttentionFinder(const Node& last, const MatMul& weighted_sum, const passes::SoleUses& uses,
                  const std::unordered_map<const Value*, int>& use_counts)
      : last_(last),
        uses_(uses),
        use_counts_(use_counts),
        shape_(weighted_sum.a.shape()),
        variables_(new_variables(shape_)),
        index_(without_unit_loops(variables_)),
        weights_(weighted_sum.a),
        attention_{.v = weighted_sum.b} {}

  std::vector<const Node*> parts;

  std::optional<Attention> find() {
    const Node* normalizer = uses_.producer_for(weights_.value(), last_);
    if (normalizer && normalizer->as<Compute>()) normalizer = behind_nan_guard(*normalizer);
    const auto softmax = normalizer ? as_softmax(*normalizer) : std::nullopt;
    if (!softmax || softmax->axis != softmax->x.rank() - 1 || softmax->x.dim(-1) != shape_[3] ||
        softmax->x.count() != product(shape_)) {
      return std::nullopt;
    }
    parts.push_back(normalizer);
    const auto scores = read_tensor(softmax->x.value(), kMaxSteps);
    if (!scores) return std::nullopt;
    attention_.scale = scores->scale;
    if (scores->bias) {
      attention_.bias = compute(shape_, weights_.type(), [&](const Index& i) {
        return substitute(scores->bias, variables_, i);
      });
    }
    return attention_;
  }

 private:
  // scale * q k' + bias
  struct Scores {
    double scale = 1;
    Expr bias;
  };

  // The producer of x, when `node` is select(isnan(x), 0, x).
  const Node* behind_nan_guard(const Node& node) {
    const Compute& guard = *node.as<Compute>();
    const Expr body = guard.body;
    if (body->kind != Kind::kSelect || body->operands[0]->kind != Kind::kLoad) return nullptr;
    const Node* tester = uses_.producer_for(body->operands[0]->value, last_);
    const Expr x = body->operands[2];
    if (!tester || !tester->as<Compute>() || body->operands[1].as_real() != 0 ||
        x->kind != Kind::kLoad || inlined(body->operands[0], *tester->as<Compute>()) != ne(x, x) ||
        offset_of(x) != output_offset(guard) || use_counts_.at(x->value) != 2) {
      return nullptr;
    }
    attention_.zeroes_nan_rows = true;
    parts.insert(parts.end(), {&node, tester});
    return x->value->producer;
  }

  std::optional<Scores> read_tensor(const Value* tensor, int steps) {
    const Node* producer = uses_.producer_for(tensor, last_);
    if (!producer || steps == 0 || product(tensor->shape) != product(shape_)) return std::nullopt;
    std::optional<Scores> scores;
    if (const auto* step = producer->as<Compute>(); step && !step->body->has_reduce) {
      scores = read(passes::reshaped_element(*step, index_, shape_), steps - 1);
    } else if (const auto similarity = as_matmul(*producer)) {
      scores = read_product(*similarity);
    }
    if (scores) parts.push_back(producer);
    return scores;
  }

  std::optional<Scores> read_product(const MatMul& similarity) {
    const auto& [a, b, epilogue] = similarity;
    if (a.dim(2) != shape_[2] || b.dim(3) != shape_[3]) return std::nullopt;
    attention_.q = reshape(a, with(shape_, 3, a.dim(3)));
    attention_.k = transpose(reshape(b, with(shape_, 2, b.dim(2))), {0, 1, 3, 2});
    return Scores{take_scale(attention_.q) * take_scale(attention_.k)};
  }

  std::optional<Scores> read(Expr expr, int steps) {
    const Exprs& operands = expr->operands;
    if (expr.type() != weights_.type() || expr->has_check) return std::nullopt;
    if (expr->kind == Kind::kLoad) {
      const bool in_step = offset_of(expr) == flatten(index_, shape_);
      return in_step ? read_tensor(expr->value, steps) : std::nullopt;
    }
    if (expr->kind != Kind::kSelect && (expr->kind != Kind::kApply || operands.size() != 2)) {
      return std::nullopt;
    }
    const size_t first = operands.size() - 2;
    for (const size_t side : {first, first + 1}) {
      const Expr other = operands[side == first ? first + 1 : first];
      const auto inner = read(operands[side], steps);
      if (!inner) continue;
      // The scores may be read once only.
      const Exprs loads = find_all(operands[side], Kind::kLoad);
      const auto is_read_again = [&](Expr load) {
        const auto reads = [&](Expr part) { return !loads_of(part, load->value).empty(); };
        return reads(other) || (first == 1 && reads(operands[0]));
      };
      if (std::ranges::any_of(loads, is_read_again)) return std::nullopt;
      return first == 1 ? filled(*inner, operands[0], side == 1, other)
                        : combined(*inner, expr->primitive, side == 0, other);
    }
    return std::nullopt;
  }

  static std::optional<Scores> filled(Scores inner, Expr condition, bool keeps, Expr fill) {
    if (!(fill.as_real().value_or(0) <= kSwampingFill)) return std::nullopt;
    const Expr kept = inner.bias ? inner.bias : cast(Expr(0), fill.type());
    inner.bias = keeps ? select(condition, kept, fill) : select(condition, fill, kept);
    return inner;
  }

  static std::optional<Scores> combined(Scores inner, Primitive primitive, bool on_left,
                                        Expr other) {
    if (primitive == kAdd || (primitive == kSub && on_left)) {
      const Expr term = primitive == kAdd ? other : -other;
      return Scores{inner.scale, inner.bias ? inner.bias + term : term};
    }
    if (!other.is_constant() || !(primitive == kMul || (primitive == kDiv && on_left))) {
      return std::nullopt;
    }
    const double factor = primitive == kMul ? *other.as_real() : 1 / *other.as_real();
    if (!std::isfinite(factor)) return std::nullopt;
    return Scores{inner.scale * factor, inner.bias ? inner.bias * factor : Expr()};
  }

  const Node& last_;
  const passes::SoleUses& uses_;
  const std::unordered_map<const Value*, int>& use_counts_;
  Shape shape_;  // [batch, heads, queries, keys]
  Index variables_;
  Index index_;
  Tensor weights_;
  Attention attention_;
};

}  // namespace

double take_scale(Tensor& tensor) {
  const Index variables = new_variables(tensor.shape());
  Expr element = tensor(without_unit_loops(variables));
  for (int step = 0; step < kMaxSteps && element->kind == Kind::kLoad; ++step) {
    const Compute* producer = element->value->foldable ? nullptr : compute_of(element->value);
    if (!producer) break;
    element = inlined(element, *producer);
  }
  if (!is_apply(element, kMul)) return 1;
  const size_t constant = element->operands[0].is_constant() ? 0 : 1;
  const double factor = element->operands[constant].as_real().value_or(0);
  const Expr rest = element->operands[1 - constant];
  // An extreme factor may be all that keeps the product within range.
  if (!(std::abs(std::log2(std::abs(factor))) <= kMostScaleBits) || rest->has_reduce) return 1;
  tensor = compute(tensor.shape(), tensor.type(),
                   [&](const Index& i) { return substitute(rest, variables, i); });
  return factor;
}

void find_attention(Program& program) {
  const passes::SoleUses uses(program);
  const auto use_counts = count_uses(program);
  replace_nodes(program.body, [&](Node& node) {
    const auto weighted_sum = as_matmul(node);
    if (!weighted_sum) return false;
    AttentionFinder finder(node, *weighted_sum, uses, use_counts);
    const auto attention = finder.find();
    if (!attention) return false;
    const Tensor y = build(*attention);
    for (const Node* part : finder.parts) passes::add_origins(*y->producer, *part);
    redefine(results_of(node)[0], transpose(y, {0, 2, 1, 3}));
    return true;
  });
}

}  // namespace onnxc::dense
