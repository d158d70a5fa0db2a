#include "compiler/dense/integer.h"

#include <algorithm>
#include <ranges>

#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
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

bool has_exact_sums(Tensor filters) {
  const Tensor largest = compute({}, kInt64, [&](const Index&) {
    return reduce(Primitive::kMax, {filters.dim(0)}, [&](const Index& filter) {
      return sum(without(filters.shape(), 0),
                 [&](const Index& tap) { return cast(abs(filters(joined(filter, tap))), kInt64); });
    });
  });
  return constant_of(largest)->elements<int64_t>()[0] <= kMaxFloat32Filter;
}

Tensor as_int32(Tensor whole) {
  return cast(whole.type() == kFloat64 ? cast(whole, kInt64) : whole, kInt32);
}

// Real weights are far from the worst case, so float32 can sum long runs of the last axis of
// `filters`. Adds up multiply(start, count) over a few such runs. Null if there are none.
Tensor sum_of_exact_runs(Tensor filters, FunctionRef<Tensor(int64_t, int64_t)> multiply) {
  constexpr int64_t kMaxRuns = 16;
  const int last = filters.rank() - 1;
  const int64_t length = filters.dim(last).as_integer().value_or(0);
  if (!filters->foldable) return {};
  for (int64_t runs = 1; runs <= std::min(length, kMaxRuns); runs *= 2) {
    const auto start = [&](int64_t run) { return length * run / runs; };
    const auto is_exact = [&](int64_t run) {
      return has_exact_sums(slice(filters, last, start(run), start(run + 1) - start(run)));
    };
    if (!std::ranges::all_of(std::views::iota(int64_t{0}, runs), is_exact)) continue;
    Tensor total;
    for (int64_t run = 0; run < runs; ++run) {
      const Tensor part = as_int32(multiply(start(run), start(run + 1) - start(run)));
      total = total ? map(total, part, kInt32, std::plus<Expr>()) : part;
    }
    return total;
  }
  return {};
}

// The kernel multiplies unsigned activations by signed weights.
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

// sum (x - x_zero)(w - w_zero) = sum x w - x_zero sum (w - w_zero) - w_zero sum x
Tensor convolve_on_cpu(Conv conv, Tensor x_zero, Tensor w_zero) {
  const Tensor w = conv.w.type() == kInt8 ? conv.w : map(conv.w, kInt8, &as_signed);
  w_zero = map(w_zero, kInt32, &as_signed);
  const Tensor filter_sums = compute({w.dim(0)}, kInt32, [&](const Index& i) {
    return sum(without(w.shape(), 0),
               [&](const Index& tap) { return cast(w(joined(i, tap)), kInt32) - w_zero(i); });
  });
  constant_of(filter_sums);  // now, before fusion puts the sum beside a run-time zero point
  const Tensor bias = conv.epilogue.bias;
  conv.w = w;
  conv.epilogue.bias = compute({w.dim(0)}, kInt32, [&](const Index& i) {
    return (bias ? bias(i) : Expr(0)) - as_unsigned(x_zero(Index{})) * filter_sums(i);
  });
  if (suits_winograd(conv)) {
    const Tensor wide = centered(w, reshape(w_zero, {w.dim(0), 1, 1, 1}), kInt32);
    if (is_exact_by_winograd(wide)) {
      conv.w = wide;
      return call_kernel(conv, x_zero);
    }
  }
  if (is_all_zero(w_zero)) return call_kernel(conv, x_zero);
  Conv ones = conv;
  ones.w = full(with(w.shape(), 0, conv.groups), kInt8, 1);
  ones.epilogue = {};
  return call_kernel(conv, x_zero, w_zero, call_kernel(ones, x_zero));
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
    return convolve_on_cpu(conv, x_zero, w_zero);
  }
  keep_sums_exact();
  w_zero = reshape(w_zero, {conv.w.dim(0), 1, 1, 1});
  const auto multiply = [&](Tensor x, Tensor w, Type in) {
    Conv exact = conv;
    exact.x = centered(x, x_zero, in);
    exact.w = centered(w, w_zero, in);
    exact.epilogue = {};
    return build(exact);
  };
  const auto channels = [&](Tensor x, int64_t start, int64_t count) {
    const Shape grouped = {x.dim(0), x.dim(1), x.dim(2), conv.groups, conv.w.dim(3)};
    return reshape(slice(reshape(x, grouped), 4, start, count),
                   with(x.shape(), 3, conv.groups * count));
  };
  Tensor sums;
  if (type == kFloat64) {
    sums = sum_of_exact_runs(centered(conv.w, w_zero, kInt32), [&](int64_t start, int64_t count) {
      return multiply(channels(conv.x, start, count), slice(conv.w, 3, start, count), kFloat32);
    });
  }
  return apply(conv.epilogue, sums ? sums : as_int32(multiply(conv.x, conv.w, type)));
}

Tensor integer_matmul(Tensor a, Tensor a_zero, Tensor b, Tensor b_zero) {
  if (!on_cpu() || a.rank() == 0 || b.rank() != 2 || !proven(eq(a_zero.count(), 1))) {
    const Type type = exact_type(a.dim(-1));
    keep_sums_exact();
    Tensor sums;
    if (type == kFloat64 && !on_cpu() && b.rank() == 2) {
      require_equal(a.dim(-1), b.dim(0), "the inner dimension of the first operand");
      const Tensor filters = transpose(centered(b, b_zero, kInt32), {1, 0});
      sums = sum_of_exact_runs(filters, [&](int64_t start, int64_t count) {
        return matmul(slice(centered(a, a_zero, kFloat32), a.rank() - 1, start, count),
                      slice(centered(b, b_zero, kFloat32), 0, start, count));
      });
    }
    return sums ? sums : as_int32(matmul(centered(a, a_zero, type), centered(b, b_zero, type)));
  }
  require_equal(a.dim(-1), b.dim(0), "the inner dimension of the first operand");
  const Shape rows = without(a.shape(), a.rank() - 1);
  const MatMul flat{reshape(a, {1, 1, product(rows), b.dim(0)}),
                    reshape(b, {1, 1, b.dim(0), b.dim(1)})};
  const Tensor column_zeros = reshape(broadcast_to(b_zero, {1, b.dim(1)}), {b.dim(1)});
  return reshape(convolve_on_cpu(as_pointwise(flat), reshape(a_zero, {}), column_zeros),
                 joined(rows, {b.dim(1)}));
}

}  // namespace onnxc::dense
