#include "compiler/frontend/prefix_scan.h"

namespace onnxc::frontend {

Tensor prefix_scan(Primitive combine, Tensor x, ScanOrder order) {
  x = widen(x);
  CallBuilder call("prefix_scan", combine == Primitive::kAdd ? "prefix_sum" : "prefix_product",
                   {x.type()});
  call.scalar("outer", x.dim(0)).scalar("length", x.dim(1)).scalar("inner", x.dim(2));
  call.flag("exclusive", order.exclusive).flag("reverse", order.reverse).input("x", x);
  const Tensor y = call.output("y", x.type(), x.shape());
  call.finish();
  return y;
}

Placement place_items(Tensor sizes) {
  // One place past the items receives the total.
  const Expr count = sizes.dim(0);
  const Tensor padded = concat({cast(sizes, kInt64), full({1}, kInt64, 0)}, 0);
  const Tensor sums =
      prefix_scan(Primitive::kAdd, reshape(padded, {1, count + 1, 1}), {.exclusive = true});
  return {compute({count}, kInt64, [&](const Index& i) { return sums(0, i[0], 0); }),
          compute({count}, kInt64, [&](const Index& i) { return sums(0, i[0] + 1, 0); }),
          let(sums(0, count, 0), "count", {0, kMaxSize})};
}

Tensor true_positions(const Placement& of_flags) {
  return scatter(full({of_flags.total}, kInt64, 0), of_flags.starts.shape(), [&](const Index& i) {
    return Write{{of_flags.starts(i)}, i[0], ne(of_flags.starts(i), of_flags.ends(i))};
  });
}

}  // namespace onnxc::frontend
