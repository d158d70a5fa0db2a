#include "compiler/dense/dense.h"

#include "compiler/dense/softmax.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

constexpr const char* kGenericHeader = "dense";

Tensor finish(CallBuilder& call, const Epilogue& epilogue, Type type, const Shape& shape) {
  call.input("bias", epilogue.bias).input("addend", epilogue.addend);
  if (epilogue.low) call.scalar("low", epilogue.low);
  if (epilogue.high) call.scalar("high", epilogue.high);
  const Tensor y = call.output("y", type, shape);
  call.finish();
  return y;
}

// Reads back the arguments of a neutral Call.
class Fields {
 public:
  Fields(const Node& node, const char* kernel) : call_(node.as<Call>()) {
    if (call_ && (call_->header != kGenericHeader || call_->kernel != kernel)) call_ = nullptr;
  }

  explicit operator bool() const { return call_ != nullptr; }
  Tensor tensor(const char* name) const { return has(name) ? call_->find(name)->value : nullptr; }
  Expr scalar(const char* name, int k = 0) const {
    return has(name) ? call_->find(name)->exprs[k] : Expr();
  }
  int64_t integer(const char* name, int k = 0) const { return *scalar(name, k).as_integer(); }
  Epilogue epilogue() const {
    return {tensor("bias"), tensor("addend"), scalar("low"), scalar("high")};
  }

 private:
  bool has(const char* name) const { return call_->find(name) != nullptr; }

  const Call* call_;
};

Tensor product_of(const MatMul& operation) {
  if (!is_float(operation.a.type())) return expand(operation);
  if (operation.a->foldable && operation.b->foldable) {
    if (const Tensor formula = expand(operation); formula->foldable) return formula;
  }
  return build(operation);
}

}  // namespace

Shape matmul_shape(const MatMul& operation) {
  return with(operation.a.shape(), 3, operation.b.dim(3));
}

Shape conv_shape(const Conv& conv) {
  return {conv.x.dim(0), conv.output_size[0], conv.output_size[1], conv.w.dim(0)};
}

Tensor build(const MatMul& operation) {
  CallBuilder call(kGenericHeader, "matmul");
  call.input("a", operation.a).input("b", operation.b);
  return finish(call, operation.epilogue, operation.a.type(), matmul_shape(operation));
}

Tensor build(const Conv& operation) {
  CallBuilder call(kGenericHeader, "conv");
  call.input("x", operation.x).input("w", operation.w).scalar("groups", operation.groups);
  call.list("strides", {operation.strides[0], operation.strides[1]});
  call.list("dilations", {operation.dilations[0], operation.dilations[1]});
  call.list("pads", {operation.pads_before[0], operation.pads_before[1]});
  return finish(call, operation.epilogue, operation.x.type(), conv_shape(operation));
}

Tensor build(const Attention& operation) {
  const auto& [q, k, v, bias, scale, zeroes_nan_rows] = operation;
  CallBuilder call(kGenericHeader, "attention");
  call.input("q", q).input("k", k).input("v", v).scalar("scale", scale);
  call.flag("zeroes_nan_rows", zeroes_nan_rows);
  return finish(call, {.bias = bias}, q.type(), {q.dim(0), q.dim(2), q.dim(1), v.dim(3)});
}

std::optional<MatMul> as_matmul(const Node& node) {
  const Fields fields(node, "matmul");
  if (!fields) return std::nullopt;
  return MatMul{fields.tensor("a"), fields.tensor("b"), fields.epilogue()};
}

std::optional<Conv> as_conv(const Node& node) {
  const Fields fields(node, "conv");
  if (!fields) return std::nullopt;
  return Conv{.x = fields.tensor("x"),
              .w = fields.tensor("w"),
              .groups = fields.integer("groups"),
              .strides = {fields.integer("strides", 0), fields.integer("strides", 1)},
              .dilations = {fields.integer("dilations", 0), fields.integer("dilations", 1)},
              .pads_before = {fields.scalar("pads", 0), fields.scalar("pads", 1)},
              .output_size = {fields.tensor("y").dim(1), fields.tensor("y").dim(2)},
              .epilogue = fields.epilogue()};
}

std::optional<Attention> as_attention(const Node& node) {
  const Fields fields(node, "attention");
  if (!fields) return std::nullopt;
  return Attention{fields.tensor("q"),
                   fields.tensor("k"),
                   fields.tensor("v"),
                   fields.tensor("bias"),
                   *fields.scalar("scale").as_real(),
                   proven(fields.scalar("zeroes_nan_rows"))};
}

Expr apply(const Epilogue& epilogue, Expr product, const Index& index) {
  Expr y = product;
  if (epilogue.bias) y = y + epilogue.bias(index.back());
  if (epilogue.addend) y = y + epilogue.addend(index);
  if (epilogue.low) y = max(y, epilogue.low);
  return epilogue.high ? min(y, epilogue.high) : y;
}

Tensor apply(const Epilogue& epilogue, Tensor product) {
  if (!epilogue.bias && !epilogue.addend && !epilogue.low && !epilogue.high) return product;
  return compute(product.shape(), product.type(),
                 [&](const Index& index) { return apply(epilogue, product(index), index); });
}

Tensor expand(const MatMul& operation) {
  const Tensor a = operation.a;
  const Tensor b = operation.b;
  const Tensor product = compute(matmul_shape(operation), a.type(), [&](const Index& i) {
    return sum({a.dim(3)}, [&](const Index& k) {
      return a(i[0], i[1], i[2], k[0]) * b(i[0], i[1], k[0], i[3]);
    });
  });
  return apply(operation.epilogue, product);
}

std::pair<Index, Expr> position_under(const Conv& conv, const Index& output, const Index& tap) {
  Index at;
  Expr inside = boolean(true);
  for (const int axis : {0, 1}) {
    at.push_back(output[1 + axis] * conv.strides[axis] + tap[axis] * conv.dilations[axis] -
                 conv.pads_before[axis]);
    inside = inside && 0 <= at[axis] && at[axis] < conv.x.dim(1 + axis);
  }
  return {at, inside};
}

Expr window_sum(const Conv& conv, const Index& output) {
  const Tensor w = conv.w;
  const Expr first_channel = floor_div(output[3], floor_div(w.dim(0), conv.groups)) * w.dim(3);
  return sum({w.dim(1), w.dim(2), w.dim(3)}, [&](const Index& k) {
    const auto [at, inside] = position_under(conv, output, k);
    const Expr channel = conv.groups == 1 ? k[2] : first_channel + k[2];
    return select(inside, conv.x(output[0], at[0], at[1], channel) * w(output[3], k[0], k[1], k[2]),
                  0);
  });
}

Tensor expand(const Conv& operation) {
  const Tensor product = compute(conv_shape(operation), operation.x.type(),
                                 [&](const Index& i) { return window_sum(operation, i); });
  return apply(operation.epilogue, product);
}

Tensor expand(const Attention& operation) {
  const Tensor product = build(MatMul{operation.q, transpose(operation.k, {0, 1, 3, 2})});
  const Tensor scores = compute(product.shape(), product.type(), [&](const Index& index) {
    const Expr scaled = product(index) * operation.scale;
    return operation.bias ? scaled + operation.bias(index) : scaled;
  });
  Tensor weights = expand(Softmax{scores, 3});
  if (operation.zeroes_nan_rows) {
    weights = map(weights, weights.type(), [](Expr x) { return select(ne(x, x), 0, x); });
  }
  return transpose(build(MatMul{weights, operation.v}), {0, 2, 1, 3});
}

Tensor matmul(Tensor a, Tensor b) {
  if (a.rank() == 0 || b.rank() == 0) refuse("a matrix product needs operands of rank 1 or more");
  const bool row = a.rank() == 1;
  const bool column = b.rank() == 1;
  a = widen(row ? reshape(a, {1, a.dim(0)}) : a);
  b = widen(column ? reshape(b, {b.dim(0), 1}) : b);
  const Expr m = a.dim(-2);
  const Expr n = b.dim(-1);
  const Expr k = require_equal(a.dim(-1), b.dim(-2), "the inner dimension of the first operand");
  const Shape a_batches = subrange(a.shape(), 0, a.rank() - 2);
  const Shape b_batches = subrange(b.shape(), 0, b.rank() - 2);
  const Shape batches = broadcast_shapes({a_batches, b_batches});
  Shape result = batches;
  if (!row) result.push_back(m);
  if (!column) result.push_back(n);
  const auto as_batches = [&](Tensor x, Expr rows, Expr columns) {
    const Shape own = joined(batches, {x.dim(-2), x.dim(-1)});
    const Expr inner = batches.back();
    const Expr outer = product(subrange(batches, 0, static_cast<int>(batches.size()) - 1));
    return reshape(broadcast_to(x, own), {outer, inner, rows, columns});
  };
  if (product(b_batches).as_integer() == 1) {
    const Tensor rows = reshape(a, {1, 1, product(a_batches) * m, a.dim(-1)});
    return reshape(product_of({reshape(rows, with(rows.shape(), 3, k)), reshape(b, {1, 1, k, n})}),
                   result);
  }
  return reshape(product_of({as_batches(a, m, k), as_batches(b, k, n)}), result);
}

}  // namespace onnxc::dense
