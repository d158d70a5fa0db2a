#include "cuda/capture.h"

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
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream_.get(), &graph);
  cudaGetLastError();
  return Graph(owns_graph_ ? graph : nullptr);
}

}  // namespace onnxc::cuda
