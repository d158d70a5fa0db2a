#pragma once

#include "cuda/state.h"

namespace onnxc::cuda {

// Diverts a run's work into a graph while it lives. It uses a stream of its own, since the caller's
// may be one that cannot be captured, or that the default stream waits for.
class Capture {
 public:
  // Into `graph`, which belongs to an enclosing capture, or else into a new one.
  explicit Capture(Context::State& state, cudaGraph_t graph = nullptr);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { end(); }

  // Ends the capture of a new graph. Null when something broke it, or the driver refuses it.
  GraphExec instantiate();

 private:
  Graph end();

  Context::State& state_;
  Stream stream_;
  cudaStream_t outer_stream_;
  bool was_capturing_;
  bool owns_graph_;
};

}  // namespace onnxc::cuda
