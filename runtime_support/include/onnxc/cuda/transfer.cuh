#pragma once

#include <algorithm>
#include <cstdint>

#include "onnxc/cuda/context.h"

// The copies between host and GPU that placement adds.
namespace onnxc::cuda {

template <class T>
struct Transfer {
  const T* from;  // null when it was hoisted from a loop that makes no trip
  T* to;
  int64_t count;
  bool waits = true;  // else a download that follows waits for both
};

template <class T>
void upload(Context& device, const Transfer<T>& transfer) {
  if (transfer.from == nullptr) return;
  device.upload(transfer.to, transfer.from, transfer.count * sizeof(T));
}

template <class T>
void download(Context& device, const Transfer<T>& transfer) {
  if (transfer.from != nullptr) {
    device.start_download(transfer.to, transfer.from, transfer.count * sizeof(T));
  }
  if (transfer.waits) device.synchronize();
}

template <class T>
struct InputTransfer {
  int64_t position;
  T* to;  // on the host
  int64_t count;
};

// A graph input for the host, straight from the caller's memory though kernels read it too.
template <class T>
void read_input(Context& device, const InputTransfer<T>& transfer) {
  const int position = static_cast<int>(transfer.position);
  if (!device.host().has_input(position)) return;
  std::copy_n(device.host().input<T>(position), transfer.count, transfer.to);
}

struct SequenceTransfer {
  const Sequence* from;
  Sequence* to;
};

template <class T>
void upload_sequence(Context& device, const SequenceTransfer& transfer) {
  for (const Sequence::Element& tensor : *transfer.from) {
    device.upload(transfer.to->append(sizeof(T), tensor.shape, tensor.rank), tensor.data,
                  tensor.bytes);
  }
}

template <class T>
void download_sequence(Context& device, const SequenceTransfer& transfer) {
  for (const Sequence::Element& tensor : *transfer.from) {
    device.copy(transfer.to->append(sizeof(T), tensor.shape, tensor.rank), tensor.data,
                tensor.bytes);
  }
  device.synchronize();
}

}  // namespace onnxc::cuda
