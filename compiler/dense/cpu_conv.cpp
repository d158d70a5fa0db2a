#include <algorithm>
#include <cmath>

#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
#include "compiler/dense/neighbours.h"
#include "compiler/ir/rewrite.h"
#include "onnxc/cpu/packing.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// Rates per cycle of a core between AVX2 and AVX-512, with its weights beyond its own caches.
constexpr double kMultiplyAdds = 24;
constexpr double kWeightsRead = 1.5;
constexpr double kValuesTransformed = 2.5;

// Below this, the transforms cost more than they save, and a vector is not filled.
constexpr int64_t kMinWinogradChannels = 16;
// With so few channels, the kernel's padded copy of x transposes it too.
constexpr int64_t kFewChannels = 4;

struct Winograd {
  const char* kernel;
  Points points;
  Tensor w;  // with as many taps as the scheme has
  Type type = kFloat32;
};

// An open batch is taken to be 1, where a wrong choice costs most.
double images(const Conv& conv) { return conv.x.dim(0).as_real().value_or(1); }

// `speed` is 2 for bfloat16.
double product_cycles(Tensor w, double rows, double matrices, double speed) {
  const double weights = matrices * estimate(w.dim(0)) * estimate(w.dim(3));
  return weights * std::max(rows / kMultiplyAdds, 1 / kWeightsRead) / speed;
}

double winograd_cycles(const Conv& conv, const Winograd& scheme) {
  const Points points = scheme.points;
  double tiles = images(conv);
  for (int axis = 0; axis < 2; ++axis) {
    const double outputs = points[axis] + 1 - estimate(scheme.w.dim(1 + axis));
    const double size = estimate(conv.output_size[axis]);
    const auto phases = static_cast<double>(conv.dilations[axis]);
    tiles *= std::min(size, std::ceil(size / (outputs * phases)) * phases);
  }
  const double count = points[0] * points[1];
  const double channels = estimate(conv.w.dim(0) + scheme.w.dim(3) * conv.groups);
  return product_cycles(scheme.w, tiles, count, scheme.type == kBFloat16 ? 2 : 1) +
         tiles * count * channels / kValuesTransformed;
}

// A kernel of one line, whose channels are the lines of w and pieces of each. The kernel deals with
// inputs that are not finite itself, so the zeros that fill the last piece do no harm.
Winograd along_lines(Tensor w) {
  const int taps = cpu::winograd_line_taps(*w.dim(2).as_integer());
  const Shape channels = {w.dim(1), ceil_div(w.dim(2), taps), w.dim(3)};
  return {"winograd_conv_1d",
          {1, cpu::winograd_line_points(taps)},
          compute({w.dim(0), 1, taps, product(channels)}, kFloat32, [&](const Index& i) {
            const Index channel = unflatten(i[3], channels);
            const Expr tap = channel[1] * taps + i[2];
            return select(tap < w.dim(2), w(i[0], channel[0], tap, channel[2]), 0);
          })};
}

std::optional<Winograd> choose_winograd(const Conv& conv) {
  constexpr std::array<int64_t, 2> kUnit = {1, 1};
  if (!Program::current().options.optimize || !conv.w->foldable || conv.strides != kUnit ||
      !proven(min(conv.w.dim(0) / conv.groups, conv.w.dim(3)) >= kMinWinogradChannels)) {
    return std::nullopt;
  }
  std::vector<Winograd> schemes;
  if (proven(eq(conv.w.dim(1), 3) && eq(conv.w.dim(2), 3))) {
    schemes = {{"winograd_conv_2x2", {4, 4}, conv.w}, {"winograd_conv_4x4", {6, 6}, conv.w}};
    // More points would magnify the rounding to bfloat16 too much.
    if (wants_bfloat16(conv) && proven(eq(conv.w.dim(3) % 2, 0))) {
      schemes.push_back({"bfloat16_winograd_conv", {4, 4}, conv.w, kBFloat16});
    }
  } else if (proven(conv.w.dim(1) > 0 && conv.w.dim(2) >= 3)) {
    schemes = {along_lines(conv.w)};
  }
  const double pixels =
      images(conv) * estimate(conv.output_size[0]) * estimate(conv.output_size[1]);
  double least = product_cycles(conv.w, pixels, estimate(conv.w.dim(1) * conv.w.dim(2)),
                                wants_bfloat16(conv) ? 2 : 1);
  std::optional<Winograd> best;
  for (const Winograd& scheme : schemes) {
    if (const double cycles = winograd_cycles(conv, scheme); cycles < least) {
      least = cycles;
      best = scheme;
    }
  }
  return best && is_finite(conv.w) ? best : std::nullopt;
}

// A convolution down a single column is one along a single line, which the kernels favour.
Conv laid_flat(Conv conv) {
  const bool is_column = proven(eq(conv.x.dim(2), 1) && eq(conv.w.dim(2), 1) &&
                                eq(conv.output_size[1], 1) && eq(conv.pads_before[1], 0));
  if (!is_column) return conv;
  conv.x = transpose(conv.x, {0, 2, 1, 3});
  conv.w = transpose(conv.w, {0, 2, 1, 3});
  conv.strides = {1, conv.strides[0]};
  conv.dilations = {1, conv.dilations[0]};
  conv.pads_before = {0, conv.pads_before[0]};
  conv.output_size = {1, conv.output_size[0]};
  if (Tensor& addend = conv.epilogue.addend) addend = reshape(addend, conv_shape(conv));
  return conv;
}

// With several filters per channel, each gets its own copy of the channel.
Tensor repeat_channels(const Conv& conv) {
  if (proven(eq(conv.w.dim(0), conv.groups))) return conv.x;
  return compute(with(conv.x.shape(), 3, conv.w.dim(0)), conv.x.type(), [&](const Index& i) {
    return conv.x(with(i, 3, i[3] / (conv.w.dim(0) / conv.groups)));
  });
}

// Whether one vector holds the channels of several groups, and one their filters.
bool has_narrow_groups(const Conv& conv) {
  return conv.groups > 1 && proven(conv.w.dim(3) > 0) &&
         proven(max(conv.w.dim(0) / conv.groups, conv.w.dim(3)) <= cpu::kPanel / 2);
}

// Neither its channels nor its filters would fill a vector, but the pixels of a line do.
bool is_image_filter(const Conv& conv) {
  return Program::current().options.optimize && conv.strides[1] <= 2 &&
         proven(max(conv.x.dim(3), conv.w.dim(0)) <= kFewChannels) &&
         !proven(conv.output_size[1] < cpu::kPanel);
}

Tensor expand_in_planes(const Conv& conv) {
  const Shape y = conv_shape(conv);
  const Tensor planes = compute({y[0], y[3], y[1], y[2]}, kFloat32, [&](const Index& i) {
    const Index at = {i[0], i[2], i[3], i[1]};
    return apply(conv.epilogue, window_sum(conv, at), at);
  });
  return transpose(planes, {0, 2, 3, 1});
}

// A few filters would leave most of a panel empty, where the taps of each can fill it.
bool has_room_for_taps(const Conv& conv) {
  constexpr int64_t kMostFilters = 4;
  const Expr taps = conv.w.dim(1) * conv.w.dim(2);
  return Program::current().options.optimize && conv.groups == 1 &&
         conv.strides[0] * conv.strides[1] == 1 &&
         proven(conv.w.dim(0) <= kMostFilters && conv.w.dim(3) >= cpu::kPanel && taps > 1 &&
                conv.w.dim(0) * taps <= cpu::kStrip);
}

// Multiplies each pixel by every tap, then adds up the products that fall on each output.
Tensor convolve_by_taps(const Conv& conv) {
  const Shape columns = without(conv.w.shape(), 3);
  const Tensor terms =
      call_cpu_kernel(Conv{.x = conv.x,
                           .w = reshape(conv.w, {product(columns), 1, 1, conv.w.dim(3)}),
                           .pads_before = {0, 0},
                           .output_size = {conv.x.dim(1), conv.x.dim(2)}});
  const Tensor sums = compute(conv_shape(conv), kFloat32, [&](const Index& i) {
    return sum(without(columns, 0), [&](const Index& tap) {
      const auto [at, inside] = position_under(conv, i, tap);
      return select(inside, terms(i[0], at[0], at[1], flatten(joined({i[3]}, tap), columns)), 0);
    });
  });
  return apply(conv.epilogue, sums);
}

Tensor call(const std::string& kernel, const Conv& conv, Tensor weights, Tensor balance = {},
            Tensor signs = {}) {
  CallBuilder builder("conv", kernel);
  describe_geometry(builder, conv);
  describe_input(builder, conv);
  builder.input("w", weights).input("balance", balance).input("signs", signs);
  return finish_product(builder, conv.epilogue, conv_shape(conv));
}

Tensor call_best_kernel(Conv conv) {
  if (is_image_filter(conv)) return expand_in_planes(conv);
  if (is_depthwise(conv)) {
    conv.x = repeat_channels(conv);
    return call("depthwise_conv", conv, by_tap(conv.w));
  }
  if (has_room_for_taps(conv)) return convolve_by_taps(conv);
  if (has_narrow_groups(conv)) {
    return call("narrow_groups_conv", conv, transpose(conv.w, {1, 2, 3, 0}));
  }
  if (const auto scheme = choose_winograd(conv)) {
    return call(scheme->kernel, conv,
                winograd_filters(scheme->w, conv.groups, scheme->points, scheme->type), {},
                signs_of(conv.w));
  }
  if (wants_bfloat16(conv)) {
    return call("bfloat16_conv", conv, pack_filters(cast(conv.w, kBFloat16), conv.groups));
  }
  if (conv.groups > 1) return call("conv", conv, pack_filters(conv.w, conv.groups));
  const auto [panels, balance] = pack_balanced_filters(conv.w, conv_pixels(conv));
  return call("conv", conv, panels, balance);
}

}  // namespace

bool is_depthwise(const Conv& conv) { return conv.groups > 1 && proven(eq(conv.w.dim(3), 1)); }

bool wants_bfloat16(const Conv& conv) {
  constexpr int64_t kLeastDepth = 64;  // with less, converting x costs more than it saves
  return Program::current().options.precision == Precision::kBf16 && conv.w->foldable &&
         proven(conv.w.dim(3) > 1 && product(without(conv.w.shape(), 0)) >= kLeastDepth);
}

Exprs describe_axis(const Conv& conv, int axis) {
  return {conv.x.dim(1 + axis), conv.output_size[axis], conv.w.dim(1 + axis),
          conv.strides[axis],   conv.dilations[axis],   conv.pads_before[axis]};
}

void describe_geometry(CallBuilder& call, const Conv& conv) {
  call.list("shape", {conv.x.dim(0), conv.x.dim(3), conv.w.dim(0), conv.groups});
  call.list("height", describe_axis(conv, 0)).list("width", describe_axis(conv, 1));
}

void describe_input(CallBuilder& call, const Conv& conv) {
  const bool few = proven(conv.x.dim(3) <= kFewChannels) && !is_depthwise(conv);
  call.strided("x", conv.x, few ? Contiguous::kNone : Contiguous::kLastAxis);
}

Tensor call_cpu_kernel(const Conv& operation) {
  return reshape(call_best_kernel(laid_flat(operation)), conv_shape(operation));
}

}  // namespace onnxc::dense
