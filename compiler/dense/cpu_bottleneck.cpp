#include "compiler/dense/cpu_calls.h"
#include "compiler/dense/cpu_weights.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// Smaller tensors stay in the second-level cache anyway.
constexpr double kLeastElements = 128 * 1024;

// The convolution whose result is x, and which nothing else uses.
std::optional<Conv> sole_source(Tensor x, const Node& reader, const passes::SoleUses& uses) {
  const Node* producer = uses.producer_for(x.value(), reader);
  const auto conv = producer ? as_conv(*producer) : std::nullopt;
  return conv && !conv->epilogue.addend && conv_shape(*conv) == x.shape() ? conv : std::nullopt;
}

bool keeps_each_pixel(const Conv& conv) {
  for (int axis = 0; axis < 2; ++axis) {
    const Expr size = conv.x.dim(1 + axis);
    if (describe_axis(conv, axis) != Exprs{size, size, 1, 1, 1, 0}) return false;
  }
  return conv.groups == 1;
}

// Winograd's algorithm gains more on a full convolution of many channels.
bool is_worth_fusing(const Conv& first, const Conv& depthwise) {
  const bool light = proven(eq(first.w.dim(1) * first.w.dim(2), 1) || first.w.dim(3) < 16);
  const Expr wide = product(without(depthwise.x.shape(), 0));
  return first.groups == 1 && light && !wants_bfloat16(first) && is_depthwise(depthwise) &&
         proven(eq(depthwise.w.dim(0), depthwise.groups) && depthwise.w.dim(1) > 1) &&
         estimate(wide) >= kLeastElements;
}

Tensor call_bottleneck(const Conv& first, const Conv& depthwise, const Conv& last) {
  CallBuilder call("conv", "bottleneck_conv");
  describe_geometry(call, first);
  describe_input(call, first);
  const PackedFilters expanding = pack_balanced_filters(first.w, conv_pixels(first));
  call.input("w", expanding.panels).input("first_balance", expanding.balance);
  describe_epilogue(call, first.epilogue, "first_");
  call.list("depthwise_height", describe_axis(depthwise, 0));
  call.list("depthwise_width", describe_axis(depthwise, 1));
  call.input("depthwise_w", by_tap(depthwise.w));
  describe_epilogue(call, depthwise.epilogue, "depthwise_");
  const PackedFilters projecting = pack_balanced_filters(last.w, conv_pixels(last));
  call.scalar("filters", last.w.dim(0));
  call.input("pointwise_w", projecting.panels).input("balance", projecting.balance);
  return finish_product(call, last.epilogue, conv_shape(last));
}

}  // namespace

// The first two convolutions of a chain are left without a use.
void fuse_bottlenecks(Program& program) {
  const passes::SoleUses uses(program);
  replace_nodes(program.body, [&](Node& node) {
    const auto last = as_conv(node);
    if (!last || last->x.type() != kFloat32 || !keeps_each_pixel(*last)) return false;
    const auto depthwise = sole_source(last->x, node, uses);
    const auto first = depthwise ? sole_source(depthwise->x, node, uses) : std::nullopt;
    if (!first || !is_worth_fusing(*first, *depthwise)) return false;
    redefine(results_of(node)[0], call_bottleneck(*first, *depthwise, *last));
    return true;
  });
}

}  // namespace onnxc::dense
