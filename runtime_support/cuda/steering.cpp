// Context::branch() and repeat_while(). Within a recorded run they are conditional nodes. Otherwise
// the host asks for the condition, until the region has come up often enough for a graph of its
// own.

#include <algorithm>
#include <list>

#include "cuda/capture.h"
#include "cuda/conditional_nodes.h"

namespace onnxc::cuda {
namespace {

// Building a graph costs about as much as asking the GPU this many times.
constexpr int64_t kTripsBeforeGraph = 16;
constexpr size_t kMaxRegions = 64;

struct Region {
  std::vector<RegionKey::value_type> key;
  CapturedGraph graph;
  bool is_familiar = false;
};

// Shared, because the regions that one holds may push it out of the list.
std::shared_ptr<Region> visit_region(Context& device, RegionKey key) {
  using Regions = std::list<std::shared_ptr<Region>>;  // the latest first
  Regions& recent = device.cached<Regions>(Extents{}, [] { return Regions(); });
  const auto found = std::ranges::find_if(
      recent, [&](const auto& region) { return std::ranges::equal(region->key, key); });
  if (found != recent.end()) {
    (*found)->is_familiar = true;
    recent.splice(recent.begin(), recent, found);
  } else {
    if (recent.size() == kMaxRegions) recent.pop_back();
    recent.push_front(std::make_shared<Region>(Region{key}));
  }
  return recent.front();
}

// The wait does not keep the run from being recorded, when a graph would do without it.
bool ask(Context::State& state, const bool* condition) {
  const bool was_repeatable = state.activity.repeatable;
  bool holds = false;
  Context(state).download(&holds, condition, sizeof holds);
  state.activity.repeatable = was_repeatable && has_conditional_nodes();
  ++state.activity.operations;
  return holds;
}

}  // namespace

void Context::branch(RegionKey key, const bool* condition, Callback<bool> side) {
  const auto capture = [&] { capture_branch(state_, condition, side); };
  if (state_.is_capturing) return capture();
  const std::shared_ptr<Region> region = visit_region(*this, key);
  if (has_conditional_nodes() && region->is_familiar && region->graph.prepare(state_, capture)) {
    return region->graph.launch(state_);
  }
  side(ask(state_, condition));
}

void Context::repeat_while(RegionKey key, int64_t limit, const bool* condition, Callback<> trip) {
  if (condition == nullptr && !has_conditional_nodes()) {
    for (int64_t made = 0; made < limit; ++made) {
      host().stop_if_cancelled();
      trip();
    }
    return;
  }
  if (state_.is_capturing) return capture_loop(state_, limit, condition, trip);
  const std::shared_ptr<Region> region = visit_region(*this, key);
  const auto capture = [&] { capture_loop(state_, std::nullopt, condition, trip); };
  const int64_t asked_trips = region->is_familiar ? 0 : kTripsBeforeGraph;
  const int64_t earlier_operations = state_.activity.operations;
  for (int64_t made = 0; made < limit; ++made) {
    if (has_conditional_nodes() && made == asked_trips && region->graph.prepare(state_, capture)) {
      state_.activity.operations = earlier_operations;
      allow_trips(state_, limit - made);
      return region->graph.launch(state_);
    }
    if (condition != nullptr && !ask(state_, condition)) return;
    host().stop_if_cancelled();
    state_.activity.operations = earlier_operations + 1;  // a graph would hold one trip
    trip();
  }
}

}  // namespace onnxc::cuda
