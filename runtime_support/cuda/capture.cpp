#include "cuda/capture.h"

#include <utility>

#include "core/failure.h"

namespace onnxc::cuda {

Capture::Capture(Context::State& state, cudaGraph_t graph)
    : state_(state),
      stream_(create_stream(cudaStreamNonBlocking)),
      outer_stream_(state.stream),
      was_capturing_(state.is_capturing),
      owns_graph_(graph == nullptr) {
  constexpr cudaStreamCaptureMode kMode = cudaStreamCaptureModeRelaxed;
  check(owns_graph_
            ? cudaStreamBeginCapture(stream_.get(), kMode)
            : cudaStreamBeginCaptureToGraph(stream_.get(), graph, nullptr, nullptr, 0, kMode),
        "starting a graph");
  state_.stream = stream_.get();
  state_.is_capturing = true;
  if (!owns_graph_) ++state_.conditional_depth;
}

GraphExec Capture::instantiate() {
  const Graph graph = end();
  cudaGraphExec_t instance = nullptr;
  if (graph && cudaGraphInstantiate(&instance, graph.get(), 0) != cudaSuccess) cudaGetLastError();
  return GraphExec(instance);
}

Graph Capture::end() {
  if (state_.stream != stream_.get()) return nullptr;
  state_.stream = outer_stream_;
  state_.is_capturing = was_capturing_;
  if (!owns_graph_) --state_.conditional_depth;
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream_.get(), &graph);
  cudaGetLastError();
  return Graph(owns_graph_ ? graph : nullptr);
}

bool CapturedGraph::prepare(Context::State& state, Callback<> queue) {
  while (!is_hopeless_ && (!graph_ || memory_moves_ != state.memory_moves)) {
    forget();
    memory_moves_ = state.memory_moves;
    const Activity before = std::exchange(state.activity, {});
    try {
      Capture capture(state);
      queue();
      if (memory_moves_ == state.memory_moves) graph_ = capture.instantiate();
    } catch (const Failure& failure) {
      if (failure.code == ONNXC_CANCELLED) throw;
      is_hopeless_ = failure.code == ONNXC_OUT_OF_MEMORY;
    }
    operations_ = std::exchange(state.activity, before).operations;
    is_hopeless_ |= !graph_ && memory_moves_ == state.memory_moves;
  }
  return !is_hopeless_;
}

void CapturedGraph::launch(Context::State& state) const {
  state.activity.operations += operations_;
  check(cudaGraphLaunch(graph_.get(), state.stream), "launching a graph");
}

}  // namespace onnxc::cuda
