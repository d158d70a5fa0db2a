#pragma once

#include <cstdint>

namespace onnxc::cuda {

// The first fault of a run. It lies in host memory that the GPU can write, so the host finds it
// there after the synchronisation that it needs anyway.
struct FaultRecord {
  const char* where;    // null until there is a fault
  const char* message;  // null for an index out of range
  int64_t values[2];
};

// A kernel argument, from Context::fault(). The kernel runs on after a fault, so it must keep
// within its memory; the run then fails.
struct Fault {
  unsigned* claimed;  // in device memory, where the threads can cheaply compete for it
  FaultRecord* record;
  const char* where;  // host addresses, which the GPU only passes on
  const char* message;

#ifdef __CUDACC__
  // The values are for the "{}"s in the message.
  __device__ void report(int64_t first = 0, int64_t second = 0) const {
    if (atomicExch(claimed, 1U) == 0) *record = {where, message, {first, second}};
  }

  // An ONNX index, which may count from the end, as a position in [0, extent); 0 after a fault.
  __device__ int64_t checked_index(int64_t index, int64_t extent) const {
    const int64_t position = index < 0 ? index + extent : index;
    if (static_cast<uint64_t>(position) < static_cast<uint64_t>(extent)) return position;
    report(index, extent);
    return 0;
  }
#endif
};

}  // namespace onnxc::cuda
