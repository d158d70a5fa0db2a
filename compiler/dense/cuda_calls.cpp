#include "compiler/dense/cuda_calls.h"

#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

// The last axis is `groups` runs of equal length. Pads each with zeros to a multiple.
Tensor padded_runs(Tensor tensor, int64_t groups, int64_t multiple) {
  const Expr length = floor_div(tensor.dim(-1), groups);
  const Expr padded = multiple == 1 ? length : ceil_div(length, multiple) * multiple;
  if (padded == length) return tensor;
  const int last = tensor.rank() - 1;
  return compute(with(tensor.shape(), last, groups * padded), tensor.type(), [&](const Index& i) {
    const Expr group = groups == 1 ? Expr(0) : floor_div(i[last], padded);
    const Expr position = groups == 1 ? i[last] : floor_mod(i[last], padded);
    return select(position < length, tensor(with(i, last, group * length + position)),
                  cast(Expr(0), tensor.type()));
  });
}

// Each channel of a pixel becomes a run of `run`, which starts with its values under a line of the
// window.
Conv with_window_lines_unrolled(Conv conv, Expr run, Expr padding) {
  const Tensor x = conv.x;
  const Tensor w = conv.w;
  const Expr line = w.dim(3) * run;
  conv.x = compute({x.dim(0), x.dim(1), conv.output_size[1], line}, x.type(), [&](const Index& i) {
    const Expr tap = floor_mod(i[3], run);
    const Expr column = i[2] * conv.strides[1] + tap * conv.dilations[1] - conv.pads_before[1];
    return select(tap < w.dim(2) && 0 <= column && column < x.dim(2),
                  x(i[0], i[1], column, floor_div(i[3], run)), cast(padding, x.type()));
  });
  conv.w = compute({w.dim(0), w.dim(1), 1, line}, w.type(), [&](const Index& i) {
    const Expr tap = floor_mod(i[3], run);
    return select(tap < w.dim(2), w(i[0], i[1], tap, floor_div(i[3], run)),
                  cast(Expr(0), w.type()));
  });
  conv.strides[1] = conv.dilations[1] = 1;
  conv.pads_before[1] = 0;
  return conv;
}

}  // namespace

int64_t chunk_of(Type type) {
  constexpr int64_t kChunkBytes = 16;
  return kChunkBytes / size_of(type);
}

bool suits_tiles(Expr results, Expr depth, Expr columns) {
  // Up to these, a thread per result is done before a tiled kernel has got going.
  constexpr double kTinyWork = 1 << 17;
  constexpr int64_t kTinyDepth = 128;
  // These would leave most of a tile empty.
  constexpr int64_t kShallowDepth = 4;
  constexpr int64_t kFewColumns = 2;
  return !proven(depth <= kShallowDepth) && !proven(columns <= kFewColumns) &&
         !(proven(depth <= kTinyDepth) && estimate(results) * estimate(depth) <= kTinyWork);
}

CudaKernel cuda_kernel_for(const Conv& conv, int64_t channels) {
  constexpr int64_t kMaxGroups = 65535;
  const Expr results = product(conv_shape(conv));
  const Expr depth = product(without(conv.w.shape(), 0));
  if (conv.groups > 1 && proven(eq(conv.w.dim(3), 1))) {
    const bool suits = proven(eq(conv.w.dim(0), conv.groups)) && conv.groups % channels == 0 &&
                       suits_tiles(results, depth, conv.groups);
    return suits ? CudaKernel::kDepthwise : CudaKernel::kGenerated;
  }
  const bool suits = conv.groups <= kMaxGroups &&
                     suits_tiles(results, depth, floor_div(conv.w.dim(0), conv.groups));
  return suits ? CudaKernel::kTiles : CudaKernel::kGenerated;
}

Conv in_whole_chunks(Conv conv, int64_t chunk, Expr padding) {
  constexpr int64_t kRunStep = 8;  // which a thread writes at once
  const Expr width = conv.w.dim(2);
  const Expr channels = conv.w.dim(3);
  const Expr run = ceil_div(width, kRunStep) * kRunStep;
  const Expr chunks = ceil_div(channels * run, chunk);
  // Padding an image's few channels copies x anyway, and would leave the product mostly zeros.
  if (conv.groups == 1 && chunks.is_constant() &&
      proven(0 < channels && channels < chunk && kRunStep / 2 < width && 3 * chunks <= 2 * width &&
             floor_div(chunks, conv.strides[1]) <= 3)) {
    conv = with_window_lines_unrolled(conv, run, padding);
  }
  conv.x = padded_runs(conv.x, conv.groups, chunk);
  conv.w = padded_runs(conv.w, 1, chunk);
  return conv;
}

Shape describe_sizes(CallBuilder& call, const Conv& conv) {
  const Tensor x = conv.x;
  const Tensor w = conv.w;
  const bool is_depthwise = conv.groups > 1 && w.dim(0).as_integer() == 1;
  const int64_t groups = is_depthwise ? 1 : conv.groups;
  const Expr outputs = w.dim(is_depthwise ? 3 : 0);
  call.scalar("batch", x.dim(0)).scalar("inputs", w.dim(3));
  call.scalar("outputs", floor_div(outputs, groups));
  if (groups != 1) call.scalar("groups", groups);
  const auto pair = [&](const char* name, const Exprs& values, Expr usual) {
    if (values != Exprs{usual, usual}) call.list(name, values);
  };
  pair("size", {x.dim(1), x.dim(2)}, 1);
  pair("output_size", {conv.output_size[0], conv.output_size[1]}, 1);
  pair("window", {w.dim(1), w.dim(2)}, 1);
  pair("strides", {conv.strides[0], conv.strides[1]}, 1);
  pair("dilations", {conv.dilations[0], conv.dilations[1]}, 1);
  pair("pads_before", {conv.pads_before[0], conv.pads_before[1]}, 0);
  return with(conv_shape(conv), 3, outputs);
}

}  // namespace onnxc::dense
