// Context::repeat_while(), on a graph's conditional node.

#include "cuda/capture.h"

namespace onnxc::cuda {
namespace {

// Building a graph costs about as much as asking the GPU this many times.
constexpr int64_t kTripsBeforeGraph = 16;

// Earlier toolkits spell the calls for conditional nodes otherwise. With them the host asks.
#if CUDART_VERSION >= 13000
constexpr bool kHasConditionalNodes = true;

// A look at the host's memory takes about 2 us.
constexpr int64_t kTripsPerLook = 32;

struct Steering {
  cudaGraphConditionalHandle handle;
  const bool* condition;
  int64_t* trips_left;
  Stop stop;

  __device__ void decide(int64_t left) const {
    *trips_left = left;
    if (left % kTripsPerLook == 0) stop.fail_if_cancelled();
    cudaGraphSetConditional(handle, left > 0 && *condition && !stop.has_failed());
  }
};

__global__ void steer_first_trip(Steering steering, int64_t limit) { steering.decide(limit); }

__global__ void steer_next_trip(Steering steering) { steering.decide(*steering.trips_left - 1); }

// Such loops never nest, so one serves them all.
struct TripCounter {
  DeviceMemory memory = allocate(sizeof(int64_t));
};

// Where the capture of a stream has got to.
struct Frontier {
  explicit Frontier(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &edges, &count),
          "recording a loop");
  }

  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
};

// Adds the loop to the graph that is being captured.
template <class Trip>
void capture_loop(Context::State& state, int64_t limit, const bool* condition, const Trip& trip) {
  Context device(state);
  void* counter = device.cached<TripCounter>(Extents{}, [] { return TripCounter(); }).memory.get();
  Steering steering{0, condition, static_cast<int64_t*>(counter), device.stop()};
  check(cudaGraphConditionalHandleCreate(&steering.handle, Frontier(state.stream).graph),
        "recording a loop");
  device.launch(steer_first_trip, {.grid = 1, .block = 1}, steering, limit);

  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional.handle = steering.handle;
  parameters.conditional.type = cudaGraphCondTypeWhile;
  parameters.conditional.size = 1;
  const Frontier frontier(state.stream);
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddNode(&node, frontier.graph, frontier.nodes, frontier.edges, frontier.count,
                         &parameters),
        "recording a loop");
  check(cudaStreamUpdateCaptureDependencies(state.stream, &node, nullptr, 1,
                                            cudaStreamSetCaptureDependencies),
        "recording a loop");

  const Capture body(state, parameters.conditional.phGraph_out[0]);
  trip();
  device.launch(steer_next_trip, {.grid = 1, .block = 1}, steering);
}
#else
constexpr bool kHasConditionalNodes = false;

template <class Trip>
void capture_loop(Context::State&, int64_t, const bool*, const Trip&) {}
#endif

}  // namespace

void Context::repeat_untyped(int64_t limit, const bool* condition, const void* body,
                             void (*call)(const void*)) {
  const auto trip = [&] { call(body); };
  if (state_.is_capturing) return capture_loop(state_, limit, condition, trip);

  // A graph would hold one trip and no wait, and that is what decides whether to record the run.
  Activity as_graph = state_.activity;
  as_graph.repeatable = false;  // until a trip has readied the body's memory
  for (int64_t made = 0; made < limit; ++made) {
    if (kHasConditionalNodes && made == kTripsBeforeGraph) {
      Capture capture(state_);
      capture_loop(state_, limit - made, condition, trip);
      if (const GraphExec graph = capture.instantiate()) {
        check(cudaGraphLaunch(graph.get(), state_.stream), "launching a graph");
        break;
      }
    }
    const Activity before = state_.activity;
    bool goes_on = false;
    download(&goes_on, condition, sizeof goes_on);
    state_.activity = before;
    if (!goes_on) break;
    host().stop_if_cancelled();
    trip();
    if (kHasConditionalNodes && made == 0) as_graph = state_.activity;
  }
  state_.activity = as_graph;
}

}  // namespace onnxc::cuda
