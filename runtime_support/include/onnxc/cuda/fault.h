#pragma once

#include <cstddef>
#include <cstdint>

namespace onnxc::cuda {

inline constexpr size_t kMaxFaultValues = 4;

// How a run ends early. It lies in host memory that the GPU can reach, so the host finds a fault
// there after the synchronisation that it needs anyway.
struct FaultRecord {
  enum class Kind : uint8_t { kNone, kIndex, kCheck, kCancelled };

  Kind kind;  // of the run's first fault
  const char* where;
  const char* message;
  int64_t values[kMaxFaultValues];
  size_t value_count;
};

// A kernel argument, from Context::fault(). The kernel may run on after a fault, so it must keep
// within its memory; the run then fails.
struct Fault {
  unsigned* claimed;  // in device memory, where the threads can cheaply compete for it
  FaultRecord* record;
  const char* where;  // host addresses, which the GPU only passes on
  const char* message;

#ifdef __CUDACC__
  // The values are for the "{}"s in the message.
  template <class... Values>
  __device__ void report(Values... values) const {
    claim(FaultRecord::Kind::kCheck, values...);
  }

  // An ONNX index, which may count from the end, as a position in [0, extent); 0 after a fault.
  __device__ int64_t checked_index(int64_t index, int64_t extent) const {
    const int64_t position = index < 0 ? index + extent : index;
    if (static_cast<uint64_t>(position) < static_cast<uint64_t>(extent)) return position;
    claim(FaultRecord::Kind::kIndex, index, extent);
    return 0;
  }

  template <class... Values>
  __device__ void claim(FaultRecord::Kind kind, Values... values) const {
    if (atomicExch(claimed, 1U) != 0) return;
    *record =
        FaultRecord{kind, where, message, {static_cast<int64_t>(values)...}, sizeof...(values)};
  }
#endif
};

// A kernel argument, from Context::stop(), for a loop that runs without the host.
struct Stop {
  Fault fault;
  const volatile int* cancelled;  // in host memory, so it is slow to read

#ifdef __CUDACC__
  __device__ void fail_if_cancelled() const {
    if (*cancelled != 0) fault.claim(FaultRecord::Kind::kCancelled);
  }
  __device__ bool has_failed() const {
    return *static_cast<volatile unsigned*>(fault.claimed) != 0;
  }
#endif
};

}  // namespace onnxc::cuda
