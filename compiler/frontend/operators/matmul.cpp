#include "compiler/dense/dense.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/quantized.h"

namespace onnxc::frontend {
namespace {

Tensor multiply(Tensor a, Tensor b) {
  const Tensor exact = multiply_dequantized(a, b);
  return exact ? exact : dense::matmul(a, b);
}

void matmul(Op& op) { op.set_output(cast(multiply(op.input(0), op.input(1)), op.input(0).type())); }

Tensor gemm_operand(Op& op, int position, const std::string& name) {
  const Tensor operand = op.input(position);
  require_rank(operand, 2, name);
  return op.flag("trans" + name) ? transpose(operand, {1, 0}) : operand;
}

void gemm(Op& op) {
  const Type type = op.input(0).type();
  const double alpha = op.real("alpha");
  const double beta = op.real("beta");
  const bool broadcasts = op.version() >= 7 || op.flag("broadcast");
  const Tensor a = gemm_operand(op, 0, "A");
  const Tensor b = gemm_operand(op, 1, "B");
  const Tensor c = op.input(2);
  if (c && broadcasts) require_broadcast(c.shape(), {a.dim(0), b.dim(1)}, "C");
  if (c && !broadcasts) require_shape(c, {a.dim(0), b.dim(1)}, "C");
  if (const Tensor exact = alpha == 1 && beta == 1 ? multiply_dequantized(a, b, c) : Tensor()) {
    return op.set_output(exact);
  }
  const Tensor product = multiply(a, b);

  // Whole factors keep integers exact; others scale them as doubles.
  const auto is_whole = [](double x) { return x >= 0 && x <= INT32_MAX && x == int64_t(x); };
  const Type scaled =
      is_float(type) || (is_whole(alpha) && is_whole(beta)) ? product.type() : kFloat64;
  const auto times = [&](double factor, Expr x) {
    return factor == 1 ? cast(x, scaled) : cast(x, scaled) * cast(factor, scaled);
  };
  op.set_output(compute(product.shape(), type, [&](const Index& i) {
    const Expr result = times(alpha, product(i));
    return c && beta != 0 ? result + times(beta, broadcast_load(c, i, product.shape())) : result;
  }));
}

const Family kMatMul([](KernelTable& table) {
  table.add("MatMul", {1, 9, 13}, matmul);
  table.add("Gemm", {1, 6, 7, 9, 11, 13}, gemm);
});

}  // namespace
}  // namespace onnxc::frontend
