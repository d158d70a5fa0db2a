#include "compiler/dense/integer.h"

#include <algorithm>

#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
#include "compiler/dense/cuda_bytes.h"
#include "compiler/ir/rewrite.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;

namespace {

constexpr int kSignOffset = 128;

bool on_cpu() { return Program::current().options.target == Target::kCpu; }

constexpr int64_t kMaxFactor = 255;  // a byte less its zero point
// The most that the magnitudes of a filter may add up to, if float32 is to hold its sums exactly.
constexpr int64_t kMaxFloat32Filter = (1 << 24) / kMaxFactor;

// A float type in which the target's kernels add `depth` products without rounding.
Type exact_type(Expr depth) {
  return proven(depth <= kMaxFloat32Filter / kMaxFactor) ? kFloat32 : kFloat64;
}

// On a GPU, TF32 holds the factors exactly, and no --precision may narrow the sums.
void keep_sums_exact() {
  if (!on_cpu()) Program::current().half_products[Insertion::current().origin()] = kFloat32;
}

Tensor as_int32(Tensor whole) {
  return cast(whole.type() == kFloat64 ? cast(whole, kInt64) : whole, kInt32);
}

// The kernels multiply unsigned activations by signed weights.
Expr as_unsigned(Expr x) { return cast(x, kInt32) + (x.type() == kInt8 ? kSignOffset : 0); }
Expr as_signed(Expr w) { return cast(w, kInt32) - (w.type() == kUInt8 ? kSignOffset : 0); }

bool is_all_zero(Tensor values) {
  const Constant* known = constant_of(values);
  return known && std::ranges::count(known->elements<int32_t>(), 0) == known->count();
}

// Weights that are int32 go through Winograd's algorithm.
Tensor call_kernel(const Conv& conv, Tensor padding, Tensor w_zero = {}, Tensor window_sums = {}) {
  const bool transforms = conv.w.type() == kInt32;
  CallBuilder call("conv", transforms ? "integer_winograd_conv" : "integer_conv", {conv.x.type()});
  describe_geometry(call, conv);
  describe_input(call, conv);
  call.input("padding", padding);
  call.input("w",
             transforms ? integer_winograd_filters(conv.w) : pack_filters(conv.w, conv.groups));
  call.input("bias", conv.epilogue.bias).input("w_zero", w_zero).input("window_sums", window_sums);
  const Tensor y = call.output("y", kInt32, conv_shape(conv));
  call.finish();
  return y;
}

// Winograd's algorithm takes a quarter of the multiplications, but in 16 bits at half the rate, and
// its weights take eight times the memory. So it needs images of many tiles.
bool suits_winograd(const Conv& conv) {
  constexpr std::array<int64_t, 2> kUnit = {1, 1};
  constexpr double kLeastPixels = 12 * 12;
  constexpr double kLeastFill = 0.7;
  const double pixels = estimate(conv.output_size[0] * conv.output_size[1]);
  const double tiles =
      estimate(ceil_div(conv.output_size[0], 4) * ceil_div(conv.output_size[1], 4));
  return Program::current().options.optimize && conv.groups == 1 && conv.strides == kUnit &&
         conv.dilations == kUnit && pixels >= kLeastPixels && pixels >= kLeastFill * 16 * tiles &&
         proven(eq(conv.w.dim(1), 3) && eq(conv.w.dim(2), 3) && eq(conv.w.dim(3) % 2, 0) &&
                min(conv.w.dim(0), conv.w.dim(3)) >= cpu::kIntegerWinogradChannels);
}

// Whether its numbers are wide enough for these weights, whatever x holds.
bool is_exact_by_winograd(Tensor w) {
  const Tensor fits = compute({w.dim(0)}, kInt32, [&](const Index& i) {
    const auto over_filter = [&](FunctionRef<Expr(Expr)> term) {
      return sum(without(w.shape(), 0),
                 [&](const Index& tap) { return cast(term(w(joined(i, tap))), kInt64); });
    };
    const Expr largest = max(over_filter([](Expr x) { return max(x, 0); }),
                             over_filter([](Expr x) { return max(-x, 0); }));
    const Expr too_large =
        over_filter([](Expr x) { return abs(x) > cpu::kIntegerWinogradLargestWeight; });
    return cast(largest * UINT8_MAX <= cpu::kIntegerWinogradLargestSum && eq(too_large, 0), kInt32);
  });
  const Constant* known = constant_of(fits);
  return known && std::ranges::count(known->elements<int32_t>(), 0) == 0;
}

// Both targets' kernels go by
// sum (x - x_zero)(w - w_zero) = sum x w - x_zero sum (w - w_zero) - w_zero sum x.
struct SignedFilters {
  SignedFilters(Tensor weights, Tensor weights_zero)
      : w(weights.type() == kInt8 ? weights : map(weights, kInt8, &as_signed)),
        zero(map(weights_zero, kInt32, &as_signed)),
        sums(compute({w.dim(0)}, kInt32, [&](const Index& i) {
          return sum(without(w.shape(), 0),
                     [&](const Index& tap) { return cast(w(joined(i, tap)), kInt32) - zero(i); });
        })) {
    constant_of(sums);  // now, before fusion puts the sum beside a run-time zero point
  }

  Tensor centered_w() const { return centered(w, reshape(zero, {w.dim(0), 1, 1, 1}), kInt32); }

  Tensor w;
  Tensor zero;
  Tensor sums;
};

// The convolution that gives the sum of x for each group.
Conv window_sums_of(Conv conv) {
  conv.w = full(with(conv.w.shape(), 0, conv.groups), kInt8, 1);
  conv.epilogue = {};
  return conv;
}

Tensor convolve_on_gpu(Conv conv, Tensor x_zero, const SignedFilters& filters) {
  if (byte_kernel_for(conv) == CudaKernel::kDepthwise) {
    conv.w = filters.centered_w();
    return call_byte_kernel(conv, x_zero, filters.sums);
  }
  conv.w = filters.w;
  const Tensor sums = call_byte_kernel(conv, x_zero, filters.sums);
  if (is_all_zero(filters.zero)) return sums;
  const Tensor window_sums = call_byte_kernel(window_sums_of(conv), x_zero, {});
  return compute(sums.shape(), kInt32, [&](const Index& i) {
    const Expr group = floor_div(i[3], floor_div(sums.dim(3), conv.groups));
    return sums(i) - filters.zero(i[3]) * window_sums(with(i, 3, group));
  });
}

Tensor convolve_on_cpu(Conv conv, Tensor x_zero, const SignedFilters& filters) {
  const Tensor bias = conv.epilogue.bias;
  conv.w = filters.w;
  conv.epilogue.bias = compute({conv.w.dim(0)}, kInt32, [&](const Index& i) {
    return (bias ? bias(i) : Expr(0)) - as_unsigned(x_zero(Index{})) * filters.sums(i);
  });
  if (suits_winograd(conv)) {
    const Tensor wide = filters.centered_w();
    if (is_exact_by_winograd(wide)) {
      conv.w = wide;
      return call_kernel(conv, x_zero);
    }
  }
  if (is_all_zero(filters.zero)) return call_kernel(conv, x_zero);
  return call_kernel(conv, x_zero, filters.zero, call_kernel(window_sums_of(conv), x_zero));
}

}  // namespace

Tensor centered(Tensor x, Tensor zero, Type type) {
  return compute(x.shape(), type, [&](const Index& i) {
    return cast(x(i), type) - cast(broadcast_load(zero, i, x.shape()), type);
  });
}

Tensor integer_conv(const Conv& conv, Tensor x_zero, Tensor w_zero) {
  const Type type = exact_type(product(without(conv.w.shape(), 0)));
  if (on_cpu() && !(is_depthwise(conv) && type == kFloat32)) {
    return convolve_on_cpu(conv, x_zero, {conv.w, w_zero});
  }
  if (!on_cpu() && byte_kernel_for(conv) != CudaKernel::kGenerated) {
    return convolve_on_gpu(conv, x_zero, {conv.w, w_zero});
  }
  keep_sums_exact();
  Conv exact = conv;
  exact.x = centered(conv.x, x_zero, type);
  exact.w = centered(conv.w, reshape(w_zero, {conv.w.dim(0), 1, 1, 1}), type);
  exact.epilogue = {};
  return apply(conv.epilogue, as_int32(build(exact)));
}

Tensor integer_matmul(Tensor a, Tensor a_zero, Tensor b, Tensor b_zero) {
  if (a.rank() == 0 || b.rank() != 2 || !proven(eq(a_zero.count(), 1))) {
    const Type type = exact_type(a.dim(-1));
    keep_sums_exact();
    return as_int32(matmul(centered(a, a_zero, type), centered(b, b_zero, type)));
  }
  require_equal(a.dim(-1), b.dim(0), "the inner dimension of the first operand");
  const Shape rows = without(a.shape(), a.rank() - 1);
  const MatMul flat{reshape(a, {1, 1, product(rows), b.dim(0)}),
                    reshape(b, {1, 1, b.dim(0), b.dim(1)})};
  const Tensor column_zeros = reshape(broadcast_to(b_zero, {1, b.dim(1)}), {b.dim(1)});
  return reshape(integer_conv(as_pointwise(flat), reshape(a_zero, {}), column_zeros),
                 joined(rows, {b.dim(1)}));
}

}  // namespace onnxc::dense
