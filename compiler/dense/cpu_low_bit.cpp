// Weights that a model stores in 8 bits or fewer, and dequantises for float activations, stay so.

#include <cmath>

#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;
using enum Primitive;

namespace {

constexpr int64_t kLargestBlock = 256;
constexpr int64_t kSmallestBlock = 16;

// An element of the weights is (steps - zero) * scale, where the steps are whole numbers.
struct Scaled {
  Expr steps;
  Expr zero;
  Expr scale;
};

std::optional<Scaled> as_scaled(Expr element) {
  Expr scale = cast(Expr(1), kFloat32);
  for (;;) {
    const Compute* formula = element->kind == Kind::kLoad ? compute_of(element->value) : nullptr;
    if (formula && !formula->body->has_reduce) {
      element = inlined(element, *formula);
    } else if (is_apply(element, kMul)) {
      scale = element->operands[1] * scale;
      element = element->operands[0];
    } else {
      break;
    }
  }
  const bool centered = is_apply(element, kSub);
  const Expr steps = centered ? element->operands[0] : element;
  if (steps->kind != Kind::kCast || !is_integer(steps->operands[0].type())) return {};
  return Scaled{steps, centered ? element->operands[1] : cast(Expr(0), kFloat32), scale};
}

// The zero and the scale are the same for each `block` of the depth.
struct Blocked {
  Index variables;  // the column and the depth
  Scaled element;
  int64_t block;

  Expr at(Expr part, Expr column, Expr k) const { return substitute(part, variables, {column, k}); }
  Expr columns() const { return extent_of(variables[0]); }
  Expr positions(int64_t step) const { return ceil_div(extent_of(variables[1]), step); }

  // `combine` over a formula at every `step` of the depth; NaN when that is too much work.
  float reduced(Primitive combine, Expr part, int64_t step) const {
    const Constant* known = constant_of(compute({}, kFloat32, [&](const Index&) {
      return reduce(combine, {columns(), positions(step)},
                    [&](const Index& i) { return at(part, i[0], i[1] * step); });
    }));
    return known ? known->elements<float>()[0] : NAN;
  }

  // [panels, blocks, kPanel]
  Tensor by_panels(Expr part, Type type) const {
    const Shape shape = {ceil_div(columns(), cpu::kPanel), positions(block), cpu::kPanel};
    return compute(shape, type, [&](const Index& i) {
      return at(part, min(i[0] * cpu::kPanel + i[2], columns() - 1), i[1] * block);
    });
  }
};

std::optional<Blocked> as_blocked(Tensor b) {
  constexpr int64_t kLeastWeights = 4096;
  const Options& options = Program::current().options;
  if (options.target != Target::kCpu || !options.optimize || b.type() != kFloat32 || !b->foldable ||
      !proven(eq(b.dim(0) * b.dim(1), 1) && eq(b.dim(2) % 8, 0) && b.dim(3) >= cpu::kPanel &&
              b.count() >= kLeastWeights)) {
    return {};
  }
  const Index variables = new_variables({b.dim(3), b.dim(2)});
  const auto scaled = as_scaled(b(0, 0, variables[1], variables[0]));
  for (int64_t block = kLargestBlock; scaled && block >= kSmallestBlock; block /= 2) {
    const Expr within = new_variable(block);
    const Expr position = new_variable(ceil_div(b.dim(2), block)) * block + within;
    const auto varies = [&](Expr part) {
      return depends_on(substitute(part, {variables[1]}, {position}), within);
    };
    if (!varies(scaled->zero) && !varies(scaled->scale)) return Blocked{variables, *scaled, block};
  }
  return {};
}

}  // namespace

bool has_low_bit_weights(const MatMul& operation) { return as_blocked(operation.b).has_value(); }

Tensor call_low_bit_kernel(const MatMul& operation) {
  const auto b = as_blocked(operation.b);
  if (!b || wants_bfloat16(as_pointwise(operation))) return {};
  const Tensor a = operation.a;
  const Expr steps = b->element.steps;
  const Expr zero = b->element.zero;
  const double low = b->reduced(kMin, min(steps, zero), 1);
  const double range = b->reduced(kMax, max(steps, zero), 1) - low;
  const Tensor scales = b->by_panels(b->element.scale, kFloat32);
  if (!(range < 256 && b->reduced(kMax, abs(zero - round(zero)), b->block) == 0) ||
      !is_finite(scales)) {
    return {};
  }

  const int bits = range < 16 ? 4 : 8;
  const Expr columns = b->columns();
  const Tensor bytes = compute({columns, 1, 1, a.dim(3) * bits / 8}, kUInt8, [&](const Index& i) {
    const auto field = [&](Expr k) { return b->at(steps - low, i[0], k); };
    return bits == 8 ? field(i[3]) : field(2 * i[3]) + 16 * field(2 * i[3] + 1);
  });
  CallBuilder call("matmul", "low_bit_matmul");
  call.scalar("rows", a.dim(2)).scalar("columns", columns).scalar("depth", a.dim(3));
  call.scalar("bits", bits).scalar("block", b->block);
  call.strided("a", reshape(a, {a.dim(2), a.dim(3)}), Contiguous::kLastAxis);
  call.input("steps", pack_filters(bytes, 1));
  call.input("zeros", b->by_panels(zero - low, kUInt8)).input("scales", scales);
  return finish_product(call, operation.epilogue, matmul_shape(operation));
}

}  // namespace onnxc::dense
