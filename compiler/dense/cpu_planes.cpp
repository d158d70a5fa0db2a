#include "compiler/dense/cpu_calls.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/sole_uses.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// Whether copying out the windows moves much less than transposing the result would.
bool is_shallow(const Conv& conv) {
  constexpr int64_t kMostDepth = 64;
  constexpr int64_t kLeastPixels = 256;
  const Expr depth = product(without(conv.w.shape(), 0));
  return conv.groups == 1 && proven(depth <= kMostDepth && 2 * depth <= conv.w.dim(0)) &&
         !proven(conv.output_size[0] * conv.output_size[1] < kLeastPixels);
}

// A small depthwise filter on planes takes less time than transposing them twice.
bool filters_planes(const Conv& conv) {
  constexpr int64_t kMostTaps = 9;
  constexpr int64_t kLeastWidth = 48;
  const Compute* x = compute_of(conv.x.value());
  return is_depthwise(conv) && conv.strides[1] == 1 && x && is_view(*x) &&
         is_contiguous(offset_of(x->body), x->variables[2]) &&
         proven(conv.w.dim(1) * conv.w.dim(2) <= kMostTaps) &&
         !proven(conv.output_size[1] < kLeastWidth);
}

// The filters times the windows, which gives [N, 1, O, pixels].
Tensor filters_by_windows(const Conv& conv) {
  const Shape taps = without(conv.w.shape(), 0);
  const Shape pixels = {conv.output_size[0], conv.output_size[1]};
  const Expr batch = conv.x.dim(0);
  const Tensor windows =
      compute(joined(joined({batch}, taps), pixels), kFloat32, [&](const Index& i) {
        const auto [at, inside] = position_under(conv, {i[0], i[4], i[5]}, {i[1], i[2]});
        return select(inside, conv.x(i[0], at[0], at[1], i[3]), 0);
      });
  const Shape filters = {conv.w.dim(0), product(taps)};
  return build(MatMul{broadcast_to(reshape(conv.w, filters), joined({batch, 1}, filters)),
                      reshape(windows, {batch, 1, product(taps), product(pixels)})});
}

// Null unless `reader` takes the result of `conv`, which is `source`, one plane after another.
Tensor in_planes(const Conv& conv, const Compute& reader, const Value* source) {
  const Shape last = conv_shape(conv);
  const Shape first = {last[0], last[3], last[1], last[2]};
  if (conv.epilogue.addend || reader.body->has_reduce ||
      product(reader.output->shape) != product(first)) {
    return {};
  }
  const Index variables = new_variables(first);
  const Index at = without_unit_loops(variables);
  const Index pixel = {at[0], at[2], at[3], at[1]};
  const Expr body = passes::reshaped_element(reader, at, first);
  const Exprs loads = loads_of(body, source);
  if (loads.size() != 1 || offset_of(loads[0]) != flatten(pixel, last)) {
    return {};
  }
  const Tensor planes = is_depthwise(conv) ? Tensor() : reshape(filters_by_windows(conv), first);
  const Expr element = apply(conv.epilogue, planes ? planes(at) : window_sum(conv, pixel), pixel);
  const Expr fused = rewrite(body, [&](Expr part) { return part == loads[0] ? element : Expr(); });
  if (planes && fused == planes(at)) return planes;
  return compute(first, reader.output->type,
                 [&](const Index& i) { return substitute(fused, variables, i); });
}

}  // namespace

void convolve_into_planes(Program& program) {
  const passes::SoleUses uses(program);
  replace_nodes(program.body, [&](Node& node) {
    const Compute* reader = node.as<Compute>();
    if (!reader) return false;
    for (Value* input : inputs_of(node)) {
      const Node* producer = uses.producer_for(input, node);
      const auto conv = producer ? as_conv(*producer) : std::nullopt;
      if (!conv || input->type != kFloat32 || !(is_shallow(*conv) || filters_planes(*conv)))
        continue;
      if (const Tensor planes = in_planes(*conv, *reader, input)) {
        redefine(reader->output, planes);
        return true;
      }
    }
    return false;
  });
}

}  // namespace onnxc::dense
