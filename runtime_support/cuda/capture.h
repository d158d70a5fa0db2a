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

// Work that is captured once and launched often.
class CapturedGraph {
 public:
  // Captures queue() unless the graph is still good. False when it cannot be had.
  //
  // A capture goes through branches that no run has taken. What they allocate may move memory that
  // the graph already uses, and then it starts again; if they fail, there is no graph.
  bool prepare(Context::State& state, Callback<> queue);
  void launch(Context::State& state) const;

  void forget() { graph_.reset(); }

 private:
  GraphExec graph_;
  uint64_t memory_moves_ = 0;  // of the state, when it was captured
  int64_t operations_ = 0;
  bool is_hopeless_ = false;
};

}  // namespace onnxc::cuda
