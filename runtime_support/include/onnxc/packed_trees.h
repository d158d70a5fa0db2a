#pragma once

#include <cstdint>
#include <limits>

// Decision trees as the compiler lays them out for onnxc/cpu/trees.h.
namespace onnxc {

// A sample goes on to node `children` if sample[feature] <= threshold, and else to the one after.
// So a step has no branch, and several walks can overlap.
template <class T>
struct PackedNode {
  T threshold;
  uint32_t feature;
  uint32_t children;

  uint32_t next(const T* sample) const { return children + !(sample[feature] <= threshold); }
  bool is_leaf_at(uint32_t position) const { return children + 1 == position; }

  // Every sample goes from a leaf to the leaf itself.
  static PackedNode leaf(uint32_t position) {
    return {std::numeric_limits<T>::quiet_NaN(), 0, position - 1};
  }
};

// Each of its leaves has a vote for `targets` targets from `first_target` on.
struct PackedTree {
  uint32_t root;
  uint32_t depth;
  uint32_t first_target;
  uint32_t targets;
};

// So many votes can be read from any vote on: the table is padded.
inline constexpr uint32_t kVotesAtOnce = 4;

enum class TreeAggregate { kSum, kMin, kMax };

template <class T>
constexpr T no_vote(TreeAggregate aggregate) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  if (aggregate == TreeAggregate::kSum) return 0;
  return aggregate == TreeAggregate::kMin ? kInfinity : -kInfinity;
}

template <class T>
constexpr T add_vote(TreeAggregate aggregate, T score, T vote) {
  if (aggregate == TreeAggregate::kSum) return score + vote;
  return (aggregate == TreeAggregate::kMin ? vote < score : vote > score) ? vote : score;
}

}  // namespace onnxc
