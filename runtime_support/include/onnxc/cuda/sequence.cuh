#pragma once

#include "onnxc/cuda/context.h"
#include "onnxc/sequence_groups.h"

namespace onnxc::cuda {

inline void copy_rows(Context& device, const RowCopy& copy) {
  if (copy.row_bytes == 0 || copy.rows == 0) return;
  if (copy.rows == 1) return device.copy(copy.to, copy.from, copy.row_bytes);
  check(cudaMemcpy2DAsync(copy.to, copy.to_pitch, copy.from, copy.from_pitch, copy.row_bytes,
                          copy.rows, cudaMemcpyDeviceToDevice, device.stream()),
        "copying a sequence's element");
}

// Gathers small copies, for one kernel to make many of them.
class DeviceCopier {
 public:
  explicit DeviceCopier(Context& device) : device_(device) {}

  void add(const RowCopy& copy) {
    if (copy.rows > kMaxRows || copy.row_bytes > kMaxRowBytes) return copy_rows(device_, copy);
    for (int64_t row = 0; row < copy.rows && copy.row_bytes > 0; ++row) {
      if (count_ == kCopiesPerKernel) finish();
      copies_[count_++] = {static_cast<char*>(copy.to) + row * copy.to_pitch,
                           static_cast<const char*>(copy.from) + row * copy.from_pitch,
                           static_cast<size_t>(copy.row_bytes)};
    }
  }

  void finish() {
    device_.copy_all(std::span<const Copy>(copies_, count_));
    count_ = 0;
  }

 private:
  static constexpr int64_t kMaxRows = 32;
  static constexpr int64_t kMaxRowBytes = 1 << 20;

  Context& device_;
  Copy copies_[kCopiesPerKernel];
  size_t count_ = 0;
};

inline DeviceCopier copier_for(Context& device) { return DeviceCopier(device); }

inline onnxc::Context& host_of(Context& device) { return device.host(); }

using namespace sequence_kernels;

}  // namespace onnxc::cuda
