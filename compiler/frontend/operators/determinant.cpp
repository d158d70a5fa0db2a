#include "compiler/frontend/kernel_table.h"

namespace onnxc::frontend {
namespace {

void determinant(Op& op) {
  const Tensor x = op.input(0);
  if (x.rank() < 2) refuse("X has rank {}, expected at least 2", x.rank());
  const Expr size = require_equal(x.dim(-1), x.dim(-2), "the number of columns");
  const Shape batch = subrange(x.shape(), 0, x.rank() - 2);
  CallBuilder call("elimination", "triangulate");
  call.scalar("count", product(batch)).scalar("size", size);
  const Tensor triangle = call.update("matrices", cast(x, kFloat64));
  call.finish();
  op.set_output(compute(batch, x.type(), [&](const Index& i) {
    return reduce(Primitive::kMul, {size},
                  [&](const Index& k) { return triangle(joined(i, {k[0], k[0]})); });
  }));
}

const Family kDeterminant([](KernelTable& table) { table.add("Det", {11, 22}, determinant); });

}  // namespace
}  // namespace onnxc::frontend
