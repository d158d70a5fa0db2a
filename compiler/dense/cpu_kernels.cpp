#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
#include "compiler/ir/rewrite.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// One row by a few weights takes less time than a call. As a formula it also joins its neighbours.
// Null for any other product.
Tensor tiny_product(const MatMul& operation) {
  constexpr int64_t kMostWeights = 2048;
  constexpr int kTermsPerStep = 4;  // summed apart, which shortens the chain of additions
  const Tensor a = operation.a;
  const Tensor b = operation.b;
  const Expr depth = a.dim(3);
  if (!Program::current().options.optimize || a.type() != kFloat32 || !b->foldable ||
      !proven(eq(a.count(), depth) && eq(depth % kTermsPerStep, 0) && b.dim(3) >= 16 &&
              b.count() <= kMostWeights)) {
    return {};
  }
  return apply(operation.epilogue, compute({1, 1, 1, b.dim(3)}, kFloat32, [&](const Index& i) {
                 return sum({depth / kTermsPerStep}, [&](const Index& step) {
                   const auto term = [&](int k) {
                     const Expr at = step[0] * kTermsPerStep + k;
                     return a(0, 0, 0, at) * b(0, 0, at, i[3]);
                   };
                   return term(0) + term(1) + term(2) + term(3);
                 });
               }));
}

// With so few terms, a product is bound by writing its result, which a formula does in order.
bool is_outer(const MatMul& operation) {
  return Program::current().options.optimize && operation.a.type() == kFloat32 &&
         proven(operation.a.dim(3) <= 2 && operation.b.dim(3) >= cpu::kStrip);
}

// Null for a node that is not a neutral operation.
Tensor replacement_for(const Node& node) {
  const auto choose = [&](const auto& operation) {
    return results_of(node)[0]->type == kFloat32 ? call_cpu_kernel(operation) : expand(operation);
  };
  if (const auto product = as_matmul(node)) {
    if (is_outer(*product)) return expand(*product);
    const Tensor tiny = tiny_product(*product);
    return tiny ? tiny : choose(*product);
  }
  if (const auto conv = as_conv(node)) return choose(*conv);
  if (const auto attention = as_attention(node)) return choose(*attention);
  return {};
}

}  // namespace

void describe_epilogue(CallBuilder& call, const Epilogue& epilogue, const std::string& prefix) {
  call.input(prefix + "bias", epilogue.bias).input(prefix + "addend", epilogue.addend);
  if (epilogue.low) call.scalar(prefix + "low", cast(epilogue.low, kFloat32));
  if (epilogue.high) call.scalar(prefix + "high", cast(epilogue.high, kFloat32));
}

Conv as_pointwise(const MatMul& operation) {
  return {.x = operation.a,
          .w = transpose(operation.b, {3, 0, 1, 2}),
          .pads_before = {0, 0},
          .output_size = {1, operation.a.dim(2)},
          .epilogue = operation.epilogue};
}

Tensor finish_product(CallBuilder& call, const Epilogue& epilogue, const Shape& shape) {
  describe_epilogue(call, epilogue, "");
  const Tensor y = call.output("y", kFloat32, shape);
  call.finish();
  return y;
}

Tensor call_cpu_kernel(const MatMul& operation) {
  if (const Tensor y = call_low_bit_kernel(operation)) return y;
  const auto& [a, b, epilogue] = operation;
  const bool thin =
      proven(b.dim(3) <= cpu::kThin) && !proven(b.dim(2) < cpu::kLeastDepthPerDot * b.dim(3));
  const bool packs = b->foldable && !thin && proven(eq(b.dim(0) * b.dim(1), 1));
  const Conv pointwise = packs ? as_pointwise(operation) : Conv();
  if (packs && wants_bfloat16(pointwise)) return call_cpu_kernel(pointwise);
  CallBuilder call("matmul", packs ? "packed_matmul" : "matmul");
  if (!packs) call.list("batches", {a.dim(0), a.dim(1)});
  call.scalar("rows", a.dim(2)).scalar("columns", b.dim(3)).scalar("depth", a.dim(3));
  if (packs) {
    call.strided("a", reshape(a, {a.dim(2), a.dim(3)}), Contiguous::kLastAxis);
    const auto [panels, balance] = pack_balanced_filters(pointwise.w, a.dim(2));
    call.input("b", panels).input("balance", balance);
  } else {
    call.strided("a", a, Contiguous::kLastAxis);
    call.strided("b", b, Contiguous::kEitherOfLastTwo);
  }
  return finish_product(call, epilogue, matmul_shape(operation));
}

Tensor call_cpu_kernel(const Attention& operation) {
  const auto& [q, k, v, bias, scale, zeroes_nan_rows] = operation;
  CallBuilder call("attention", "attention");
  call.scalar("batch", q.dim(0)).scalar("heads", q.dim(1)).scalar("queries", q.dim(2));
  call.scalar("keys", k.dim(2)).scalar("key_size", k.dim(3)).scalar("value_size", v.dim(3));
  call.scalar("scale", cast(scale, kFloat32)).flag("zeroes_nan_rows", zeroes_nan_rows);
  call.strided("q", q, Contiguous::kLastAxis);
  call.strided("k", k, Contiguous::kEitherOfLastTwo).strided("v", v, Contiguous::kEitherOfLastTwo);
  if (bias) call.strided("bias", bias, Contiguous::kLastAxis);
  const Tensor y = call.output("y", kFloat32, {q.dim(0), q.dim(2), q.dim(1), v.dim(3)});
  call.finish();
  return y;
}

void select_cpu_kernels(Program& program) {
  if (program.options.optimize) {
    fuse_bottlenecks(program);
    convolve_into_planes(program);
  }
  // An expanded attention leaves two products for another round.
  for (bool again = true; again;) {
    again = false;
    replace_nodes(program.body, [&](Node& node) {
      const Tensor replacement = replacement_for(node);
      if (!replacement) return false;
      again |= replacement.type() != kFloat32;
      redefine(results_of(node)[0], replacement);
      return true;
    });
  }
}

}  // namespace onnxc::dense
