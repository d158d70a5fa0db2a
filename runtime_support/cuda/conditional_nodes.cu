#include <cstdlib>
#include <string_view>

#include "cuda/capture.h"
#include "cuda/conditional_nodes.h"
#include "onnxc/cuda/threads.cuh"

namespace onnxc::cuda {

// Earlier toolkits spell the calls for conditional nodes otherwise.
#if CUDART_VERSION >= 13000
namespace {

constexpr const char* kStep = "recording control flow";
constexpr LaunchShape kOneThread = {.grid = 1, .block = 1, .overlaps = true};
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
    const bool holds = condition == nullptr || *condition;
    cudaGraphSetConditional(handle, left > 0 && holds && !stop.has_failed());
  }
};

__global__ void steer_first_trip(Steering steering, int64_t limit) {
  await_predecessors();
  steering.decide(limit);
}

__global__ void steer_next_trip(Steering steering, int64_t made) {
  await_predecessors();
  steering.decide(*steering.trips_left - made);
}

__global__ void set_trips(int64_t* trips_left, int64_t limit) {
  await_predecessors();
  *trips_left = limit;
}

__global__ void steer_branch(cudaGraphConditionalHandle handle, const bool* condition) {
  await_predecessors();
  cudaGraphSetConditional(handle, *condition);
}

struct TripCounter {
  DeviceMemory memory = allocate(sizeof(int64_t));
};

// Loops that are nested equally deep never run at once, so they share one.
int64_t* trip_counter(Context::State& state) {
  const auto make = [] { return TripCounter(); };
  return static_cast<int64_t*>(
      Context(state).cached<TripCounter>(Extents{state.conditional_depth}, make).memory.get());
}

// Where the capture of a stream has got to.
struct Frontier {
  explicit Frontier(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &edges, &count),
          kStep);
  }

  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
};

cudaGraphConditionalHandle new_handle(const Context::State& state) {
  cudaGraphConditionalHandle handle = 0;
  check(cudaGraphConditionalHandleCreate(&handle, Frontier(state.stream).graph), kStep);
  return handle;
}

// Returns the node's bodies, which are empty.
const cudaGraph_t* add_node(const Context::State& state, cudaGraphConditionalHandle handle,
                            cudaGraphConditionalNodeType type, unsigned bodies) {
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional.handle = handle;
  parameters.conditional.type = type;
  parameters.conditional.size = bodies;
  const Frontier frontier(state.stream);
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddNode(&node, frontier.graph, frontier.nodes, frontier.edges, frontier.count,
                         &parameters),
        kStep);
  check(cudaStreamUpdateCaptureDependencies(state.stream, &node, nullptr, 1,
                                            cudaStreamSetCaptureDependencies),
        kStep);
  return parameters.conditional.phGraph_out;
}

}  // namespace

bool has_conditional_nodes() {
  static const char* const setting = std::getenv("ONNXC_CUDA_CONDITIONAL_NODES");
  return setting == nullptr || std::string_view(setting) != "0";
}

void capture_branch(Context::State& state, const bool* condition, Callback<bool> side) {
  const cudaGraphConditionalHandle handle = new_handle(state);
  Context(state).launch(steer_branch, kOneThread, handle, condition);
  const cudaGraph_t* bodies = add_node(state, handle, cudaGraphCondTypeIf, 2);
  for (const bool taken : {true, false}) {
    const Capture body(state, bodies[taken ? 0 : 1]);
    side(taken);
  }
}

void capture_loop(Context::State& state, std::optional<int64_t> limit, const bool* condition,
                  Callback<> trip) {
  Context device(state);
  const Steering steering{new_handle(state), condition, trip_counter(state), device.stop()};
  device.launch(limit ? steer_first_trip : steer_next_trip, kOneThread, steering,
                limit.value_or(0));
  const Capture body(state, *add_node(state, steering.handle, cudaGraphCondTypeWhile, 1));
  trip();
  device.launch(steer_next_trip, kOneThread, steering, 1);
}

void allow_trips(Context::State& state, int64_t limit) {
  Context(state).launch(set_trips, kOneThread, trip_counter(state), limit);
}
#else
bool has_conditional_nodes() { return false; }
void capture_branch(Context::State&, const bool*, Callback<bool>) {}
void capture_loop(Context::State&, std::optional<int64_t>, const bool*, Callback<>) {}
void allow_trips(Context::State&, int64_t) {}
#endif

}  // namespace onnxc::cuda
