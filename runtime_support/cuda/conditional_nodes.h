#pragma once

#include <optional>

#include "cuda/state.h"

// A graph's conditional nodes, added to the graph that is being captured.
namespace onnxc::cuda {

// False before CUDA 13, or with ONNXC_CUDA_CONDITIONAL_NODES=0.
bool has_conditional_nodes();

void capture_branch(Context::State& state, const bool* condition, Callback<bool> side);

// Without a `limit`, each launch of the graph makes the trips that allow_trips() gave it.
void capture_loop(Context::State& state, std::optional<int64_t> limit, const bool* condition,
                  Callback<> trip);
void allow_trips(Context::State& state, int64_t limit);

}  // namespace onnxc::cuda
