// Lets a GPU convolution apply the GELU, SiLU or HardSwish that follows it. This runs after fusion,
// by when each exporter's spelling of them is one formula.

#include <cmath>
#include <numbers>

#include "compiler/dense/cuda_bytes.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// A product, as a constant and its other factors.
struct Factors {
  explicit Factors(Expr product) { multiply_by(product); }

  void multiply_by(Expr factor) {
    if (factor.is_constant()) {
      constant *= *factor.as_real();
    } else if (is_apply(factor, Primitive::kMul)) {
      for (const Expr operand : factor->operands) multiply_by(operand);
    } else if (is_apply(factor, Primitive::kDiv) && factor->operands[1].is_constant()) {
      constant /= *factor->operands[1].as_real();
      multiply_by(factor->operands[0]);
    } else {
      others.push_back(factor);
    }
  }

  // Constants have been rounded to float.
  bool has_constant(double expected) const { return std::abs(constant / expected - 1) < 1e-7; }

  double constant = 1;
  Exprs others;
};

// The other operand, if `expr` applies a commutative `primitive` to `constant`.
Expr beside(Expr expr, Primitive primitive, double constant) {
  if (!expr || !is_apply(expr, primitive)) return {};
  if (expr->operands[0].as_real() == constant) return expr->operands[1];
  return expr->operands[1].as_real() == constant ? expr->operands[0] : Expr();
}

bool is_multiple(Expr expr, Expr x, double constant) {
  if (!expr) return false;
  const Factors factors(expr);
  return factors.others == Exprs{x} && factors.has_constant(constant);
}

// 1 + erf(x / sqrt(2))
bool is_gelu_gate(Expr expr, Expr x) {
  const Expr term = beside(expr, Primitive::kAdd, 1);
  return term && is_apply(term, Primitive::kErf) &&
         is_multiple(term->operands[0], x, 1 / std::numbers::sqrt2);
}

// min(max(x / 6 + 0.5, 0), 1)
bool is_hard_swish_gate(Expr expr, Expr x) {
  const Expr line = beside(beside(expr, Primitive::kMin, 1), Primitive::kMax, 0);
  return is_multiple(beside(line, Primitive::kAdd, 0.5), x, 1.0 / 6);
}

// The Curve of onnxc/cuda/products.cuh, or null.
const char* curve_of(const passes::Elementwise& after) {
  if (after.body.type() != after.element.type()) return nullptr;
  const Expr x = cast(after.element, kFloat32);
  Factors factors(after.body->kind == Kind::kCast ? after.body->operands[0] : after.body);
  if (std::erase(factors.others, x) != 1 || factors.others.size() != 1) return nullptr;
  const Expr gate = factors.others[0];
  if (factors.has_constant(0.5) && is_gelu_gate(gate, x)) return "onnxc::cuda::Curve::kGelu";
  if (!factors.has_constant(1)) return nullptr;
  if (gate == sigmoid(x)) return "onnxc::cuda::Curve::kSilu";
  return is_hard_swish_gate(gate, x) ? "onnxc::cuda::Curve::kHardSwish" : nullptr;
}

}  // namespace

void attach_cuda_curves(Program& program) {
  const passes::SoleUses uses(program);
  replace_nodes(program.body, [&](Node& node) {
    const Compute* compute = node.as<Compute>();
    if (!compute) return false;
    for (Value* input : inputs_of(node)) {
      Node* producer = uses.producer_for(input, node);
      Call* call = producer && producer == input->producer ? producer->as<Call>() : nullptr;
      if (!call || call->header != kCudaProducts || call->find("curve")) continue;
      if (!call->find("low") && !(is_byte_kernel(*producer) && input->type == kFloat32)) continue;
      const auto after = passes::as_elementwise(*compute, input);
      const char* curve = after ? curve_of(*after) : nullptr;
      if (!curve) continue;
      if (call->kernel == "project") call->kernel = "convolve";
      call->arguments.push_back({.name = "curve", .kind = Argument::Kind::kCode, .text = curve});
      passes::add_origins(*producer, node);
      append(Alias{compute->output, input, 0});
      return true;
    }
    return false;
  });
}

}  // namespace onnxc::dense
