#pragma once

#include <cstddef>

namespace onnxc {

class Context;

// How a session drives a device. A CUDA model's source creates one with
//   onnxc::cuda::create_backend(host, options, execute)
// from "onnxc/cuda/context.h". That and each call here that is not noexcept may fail().
class Backend {
 public:
  virtual ~Backend() = default;

  // Calls the model's execute(), then brings each output to the memory that the caller asked for.
  // See "For a Backend" in onnxc/context.h.
  virtual void run(Context& host) = 0;

  // Queues a copy between any two memory spaces, after the work queued so far.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  // Waits for the queued work.
  virtual void wait() = 0;

  // From any thread: ends the loops that the device runs by itself.
  virtual void cancel() noexcept = 0;

  // After a failure: leaves nothing queued or being captured, so that the next run can start.
  virtual void abandon() noexcept = 0;
};

}  // namespace onnxc
