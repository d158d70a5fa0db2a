#pragma once

#include "compiler/dense/dense.h"

// What the calls of onnxc/cuda/products.cuh share, whatever their element type.
namespace onnxc::dense {

inline constexpr const char* kCudaProducts = "products";

// The elements that a kernel moves at a time.
int64_t chunk_of(ir::Type type);

// Whether a product with so many results, terms in each and columns gains from a tiled kernel.
bool suits_tiles(ir::Expr results, ir::Expr depth, ir::Expr columns);

enum class CudaKernel : uint8_t { kGenerated, kDepthwise, kTiles };

// The depthwise kernel's threads take `channels` each.
CudaKernel cuda_kernel_for(const Conv& conv, int64_t channels);

// The same convolution with the channels of each group a whole number of chunks. `padding` is what
// x holds outside the image.
Conv in_whole_chunks(Conv conv, int64_t chunk, ir::Expr padding);

// Adds the fields from `batch` to `pads_before`, and returns the result's shape. A depthwise
// kernel's weights have been transposed to [1, window..., channels].
ir::Shape describe_sizes(ir::CallBuilder& call, const Conv& conv);

}  // namespace onnxc::dense
