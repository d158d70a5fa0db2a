#include "compiler/dense/softmax.h"

#include "compiler/ir/rewrite.h"

namespace onnxc::dense {

using namespace ir;

Tensor softmax(Tensor x, int axis) {
  x = widen(x);
  CallBuilder call("dense", "softmax");
  const Tensor y = call.input("x", x).scalar("axis", axis).output("y", x.type(), x.shape());
  call.finish();
  return y;
}

std::optional<Softmax> as_softmax(const Node& node) {
  const Call* call = node.as<Call>();
  if (!call || call->header != "dense" || call->kernel != "softmax") return std::nullopt;
  return Softmax{call->find("x")->value,
                 static_cast<int>(*call->find("axis")->exprs[0].as_integer())};
}

Tensor expand(const Softmax& operation) {
  const Tensor x = operation.x;
  const std::vector<int> axes = {operation.axis};
  const Tensor peak = reduce_axes(Primitive::kMax, x, axes);
  const Tensor weights = map(x, peak, x.type(), [](Expr a, Expr b) { return exp(a - b); });
  const Tensor scale = map(reduce_axes(Primitive::kAdd, weights, axes), x.type(),
                           [](Expr total) { return 1.0 / total; });
  return map(weights, scale, x.type(), [](Expr a, Expr b) { return a * b; });
}

void expand_softmaxes(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    const auto operation = as_softmax(node);
    if (operation) redefine(results_of(node)[0], expand(*operation));
    return operation.has_value();
  });
}

}  // namespace onnxc::dense
