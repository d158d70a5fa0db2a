#include "compiler/dense/cuda_bytes.h"

#include "compiler/ir/patterns.h"

namespace onnxc::dense {

using namespace ir;

namespace {

bool reads_padding(const Conv& conv) {
  const auto stays_inside = [&](int axis) {
    const Expr last = (conv.output_size[axis] - 1) * conv.strides[axis] +
                      (conv.w.dim(1 + axis) - 1) * conv.dilations[axis];
    return proven(conv.pads_before[axis] <= 0 &&
                  last - conv.pads_before[axis] < conv.x.dim(1 + axis));
  };
  return !stays_inside(0) || !stays_inside(1);
}

}  // namespace

CudaKernel byte_kernel_for(const Conv& conv) { return cuda_kernel_for(conv, chunk_of(kInt32)); }

Tensor call_byte_kernel(Conv conv, Tensor x_zero, Tensor filter_sums) {
  const bool is_depthwise = conv.w.type() == kInt32;
  const Expr zero = x_zero(Index{});
  if (is_depthwise) {
    conv.w = transpose(conv.w, {3, 1, 2, 0});
  } else {
    conv = in_whole_chunks(conv, chunk_of(zero.type()), zero);
  }
  const bool pads = !is_depthwise && zero.as_integer() != 0 && reads_padding(conv);
  const Tensor padding = pads ? full({chunk_of(zero.type())}, zero.type(), zero) : Tensor();
  CallBuilder call(kCudaProducts, is_depthwise ? "convolve_bytes_depthwise" : "convolve_bytes");
  const Shape shape = describe_sizes(call, conv);
  call.flag("x_is_signed", conv.x.type() == kInt8).input("x", conv.x).input("w", conv.w);
  call.input("x_zero", x_zero).input("padding", padding).input("filter_sums", filter_sums);
  const Tensor y = call.output("y", kInt32, shape);
  call.input("bias", conv.epilogue.bias).finish();
  return y;
}

bool is_byte_kernel(const Node& node) {
  const Call* call = node.as<Call>();
  return call != nullptr && call->kernel.starts_with("convolve_bytes");
}

Tensor append_with_new_result(Call call, Type type, const Shape& shape) {
  Value* const y = call.find("y")->value = Program::current().new_value(type, shape);
  append(std::move(call));
  return y;
}

Tensors call_dynamic_quantization(Tensor x) {
  // A loop over less than this may become one kernel, if it has only formulas.
  constexpr double kLeastElements = 4096;
  const Options& options = Program::current().options;
  if (options.target != Target::kCuda || !options.optimize || x->foldable ||
      estimate(x.count()) < kLeastElements) {
    return {};
  }
  // Images pass from one convolution to the next with their channels last.
  const bool is_image = x.rank() == 4;
  if (is_image) x = transpose(x, {0, 2, 3, 1});
  CallBuilder call("quantize", "quantize_dynamically");
  const Tensor y = call.scalar("count", x.count()).input("x", x).output("y", kUInt8, x.shape());
  const Tensor scale = call.output("scale", kFloat32, {});
  const Tensor zero = call.output("zero", kUInt8, {});
  call.finish();
  return {is_image ? transpose(y, {0, 3, 1, 2}) : y, scale, zero};
}

}  // namespace onnxc::dense
