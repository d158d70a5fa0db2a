// Calls of the kernels in onnxc/cuda/products.cuh. What they do not suit is expanded, and so
// becomes a generated kernel that fuses with its neighbours.

#include <cmath>

#include "compiler/dense/cuda_calls.h"
#include "compiler/dense/cuda_precision.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

constexpr int64_t kMaxHeadWidth = 128;
constexpr int64_t kFewQueries = 16;

// Tensor cores that read weights straight from shared memory truncate them, which would lose
// accuracy in TF32, and at any precision could make a signalling NaN infinite.
Tensor fit_for_truncation(Tensor weights, bool tf32) {
  if (!tf32 && weights->foldable && is_finite(weights)) return weights;
  constexpr double kLargestTf32 = 0x1.FFCp127;
  return map(weights, kFloat32, [&](Expr x) {
    const Expr quiet = select(ne(x, x), cast(Expr(std::nan("")), kFloat32), x);
    if (!tf32) return quiet;
    const Expr bits = bit_cast(x, kInt32) + cast(Expr(0x1000), kInt32);
    const Expr rounded = apply(Primitive::kBitAnd, bits, cast(Expr(-0x2000), kInt32));
    return select(abs(x) < kLargestTf32, bit_cast(rounded, kFloat32), quiet);
  });
}

// Exporters spell a mask of keys with a row for each query. As a view of one row it stays in cache.
Tensor with_rows_shared(Tensor bias) {
  if (!bias) return bias;
  const Index index = new_variables(bias.shape());
  const Expr element = looked_through(bias(index));
  if (depends_on(element, index[2])) return bias;
  const Tensor row = compute(with(bias.shape(), 2, 1), bias.type(),
                             [&](const Index& i) { return substitute(element, index, i); });
  return broadcast_to(row, bias.shape());
}

bool is_pointwise(const Conv& conv) {
  const auto keeps = [&](int axis) {
    return conv.strides[axis] == 1 && conv.output_size[axis] == conv.x.dim(1 + axis) &&
           proven(eq(conv.w.dim(1 + axis), 1) && eq(conv.pads_before[axis], 0));
  };
  return conv.groups == 1 && keeps(0) && keeps(1);
}

// A product with one right operand is a pointwise convolution of single pixels.
Conv as_batch_of_pixels(const MatMul& product) {
  const Expr depth = product.a.dim(3);
  return {.x = reshape(product.a, {product.a.dim(2), 1, 1, depth}),
          .w = transpose(product.b, {3, 0, 1, 2}),
          .pads_before = {0, 0},
          .output_size = {1, 1},
          .epilogue = product.epilogue};
}

class Selector {
 public:
  explicit Selector(Program& program) : precisions_(program) {}

  // Null for a node that is not a neutral operation.
  Tensor replacement_for(const Node& node) {
    if (const auto product = as_matmul(node)) return choose(*product, results_of(node)[0]);
    if (const auto conv = as_conv(node)) return choose(*conv, results_of(node)[0]);
    if (const auto attention = as_attention(node)) return choose(*attention, results_of(node)[0]);
    return {};
  }

 private:
  Format format_of(Tensor a, Tensor b, const Epilogue& epilogue, Value* result) const {
    if (result->type == kFloat64) return {kFloat64, false};
    return precisions_.format_of({a, b}, {epilogue.bias, epilogue.addend}, result);
  }

  Tensor choose(const MatMul& product, Value* result) {
    const auto& [a, b, epilogue] = product;
    if (!suits_tiles(Tensor(result).count(), a.dim(3), b.dim(3))) return expand(product);
    const Format format = format_of(a, b, epilogue, result);
    if (format.storage != kFloat64 && b->foldable && proven(eq(b.dim(0) * b.dim(1), 1))) {
      return call_convolve(as_batch_of_pixels(product), format);
    }
    // The library has no bias for doubles, and its ReLU would lose a NaN.
    const bool fuses = format.storage != kFloat64;
    const Tensor sums = call_library(product, format, fuses ? epilogue : Epilogue{});
    return apply(fuses ? Epilogue{.low = epilogue.low, .high = epilogue.high} : epilogue,
                 widen(sums));
  }

  Tensor choose(const Conv& conv, Value* result) {
    if (result->type == kFloat64) return expand(conv);
    const Format format = format_of(conv.x, conv.w, conv.epilogue, result);
    switch (cuda_kernel_for(conv, chunk_of(format.storage))) {
      case CudaKernel::kDepthwise: return call_depthwise(conv, format);
      case CudaKernel::kTiles: return call_convolve(conv, format);
      default: return expand(conv);
    }
  }

  Tensor choose(const Attention& attention, Value* result) {
    auto [q, k, v, bias, scale, zeroes_nan_rows] = attention;
    if (result->type == kFloat64 || !proven(max(q.dim(3), v.dim(3)) <= kMaxHeadWidth)) {
      return expand(attention);
    }
    // A model may also scale the operands of an Attention operator.
    scale *= take_scale(q);
    scale *= take_scale(k);
    Format format = precisions_.format_of({q, k, v}, {}, result);
    // A few queries read a cache once, which costs less than narrowing it.
    if (format.storage != kFloat32 && proven(q.dim(2) <= kFewQueries) && q.dim(2) != k.dim(2) &&
        is_stored_as(kFloat32, k) && is_stored_as(kFloat32, v)) {
      format = {kFloat32, true};
    }
    const Tensors operands = {stored(format, q), stored(format, k), stored(format, v)};
    const Tensor mask = with_rows_shared(bias);
    CallBuilder call(kCudaProducts, "attend", {format.storage});
    call.scalar("batch", q.dim(0)).scalar("heads", q.dim(1)).scalar("queries", q.dim(2));
    call.scalar("keys", k.dim(2)).scalar("key_width", q.dim(3)).scalar("value_width", v.dim(3));
    call.scalar("scale", cast(scale, kFloat32)).flag("zeroes_nan_rows", zeroes_nan_rows);
    call.flag("tf32", format.tf32);
    call.strided("q", operands[0], Contiguous::kLastAxis);
    call.strided("k", operands[1], Contiguous::kLastAxis);
    call.strided("v", operands[2], Contiguous::kLastAxis)
        .strided("bias", mask, Contiguous::kLastAxis);
    const Tensor y = call.output("y", format.storage, result->shape);
    call.finish();
    return y;
  }

  Tensor stored(Format format, Tensor tensor) {
    return precisions_.stored_as(format.storage, tensor);
  }

  Tensor finish(CallBuilder& call, const Epilogue& epilogue, Format format, const Shape& shape) {
    call.input("bias", stored(format, epilogue.bias));
    call.input("addend", stored(format, epilogue.addend));
    const Tensor y = call.output("y", format.storage, shape);
    call.finish();
    return y;
  }

  Tensor call_library(const MatMul& product, Format format, const Epilogue& epilogue) {
    const Tensor a = stored(format, product.a);
    const Tensor b = stored(format, product.b);
    CallBuilder call(kCudaProducts, "matmul", {format.storage});
    call.list("batches", {a.dim(0), a.dim(1)}).scalar("rows", a.dim(2));
    call.scalar("columns", b.dim(3)).scalar("depth", a.dim(3)).flag("tf32", format.tf32);
    call.strided("a", a, Contiguous::kEitherOfLastTwo)
        .strided("b", b, Contiguous::kEitherOfLastTwo);
    return finish(call, epilogue, format, with(a.shape(), 3, b.dim(3)));
  }

  Tensor call_depthwise(Conv conv, Format format) {
    conv.w = stored(format, transpose(conv.w, {3, 1, 2, 0}));
    conv.x = stored(format, conv.x);
    return call_on_pixels("convolve_depthwise", conv, format);
  }

  Tensor call_convolve(Conv conv, Format format) {
    conv = in_whole_chunks(conv, chunk_of(format.storage), 0);
    conv.x = stored(format, conv.x);
    conv.w = format.storage == kFloat32 ? fit_for_truncation(conv.w, format.tf32)
                                        : stored(format, conv.w);
    // At float accuracy the library is never the faster, so such a model does not link it. Its ReLU
    // would lose a NaN.
    const bool may_use_library = (format.tf32 || format.storage != kFloat32) &&
                                 is_pointwise(conv) && !conv.epilogue.low && !conv.epilogue.high;
    return call_on_pixels(may_use_library ? "project" : "convolve", conv, format);
  }

  Tensor call_on_pixels(const char* kernel, const Conv& conv, Format format) {
    const Expr low = conv.epilogue.low;
    const Expr high = conv.epilogue.high;
    CallBuilder call(kCudaProducts, kernel, {format.storage});
    const Shape shape = describe_sizes(call, conv);
    call.scalar("low", low ? cast(low, kFloat32) : lowest(kFloat32));
    call.scalar("high", high ? cast(high, kFloat32) : highest(kFloat32));
    call.flag("tf32", format.tf32);
    call.input("x", conv.x).input("w", conv.w);
    return finish(call, conv.epilogue, format, shape);
  }

  PrecisionChooser precisions_;
};

}  // namespace

void select_cuda_kernels(Program& program) {
  // An expanded attention leaves two products for another round.
  for (bool changed = true; changed;) {
    changed = false;
    Selector selector(program);
    replace_nodes(program.body, [&](Node& node) {
      const Tensor replacement = selector.replacement_for(node);
      if (!replacement) return false;
      redefine(results_of(node)[0], replacement);
      return changed = true;
    });
  }
}

}  // namespace onnxc::dense
