#pragma once

#include <cstdint>

// What a model may ask of the front end. docs/limits.md states these for users.
namespace onnxc::frontend {

inline constexpr int kMaxRank = 32;
// Subgraphs and function calls, one within another.
inline constexpr int kMaxNesting = 64;
// The nodes that inlining functions may add to a model.
inline constexpr int64_t kMaxAddedNodes = 1'000'000;
// How often nodes may be imported again, as loops settle and ranks differ: some for the model,
// and more for each of its nodes.
inline constexpr int64_t kFreeRepeats = 2048;
inline constexpr int64_t kRepeatsPerNode = 64;
// Copies of one node, made because earlier If nodes gave its inputs several ranks.
inline constexpr int kMaxVariants = 64;
// A sparse tensor once its zeros are written out.
inline constexpr int64_t kMaxSparseBytes = int64_t{1} << 30;

}  // namespace onnxc::frontend
