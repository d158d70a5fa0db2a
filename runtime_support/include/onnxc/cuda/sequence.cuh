#pragma once

#include "onnxc/cuda/context.h"
#include "onnxc/sequence_kernels.h"

namespace onnxc::cuda {

inline void copy_rows(Context& device, const RowCopy& copy) {
  if (copy.row_bytes == 0 || copy.rows == 0) return;
  if (copy.rows == 1) return device.copy(copy.to, copy.from, copy.row_bytes);
  check(cudaMemcpy2DAsync(copy.to, copy.to_pitch, copy.from, copy.from_pitch, copy.row_bytes,
                          copy.rows, cudaMemcpyDeviceToDevice, device.stream()),
        "copying a sequence's element");
}

using namespace sequence_kernels;

}  // namespace onnxc::cuda
