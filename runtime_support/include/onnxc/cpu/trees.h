#pragma once

#include "onnxc/context.h"
#include "onnxc/packed_trees.h"

namespace onnxc::cpu {

template <class T>
struct TreeParameters {
  const T* samples;  // [count, features]
  int64_t count;
  int64_t features;
  const uint8_t* trees;  // PackedTree[tree_count]
  int64_t tree_count;
  int64_t usual_depth;           // of a leaf; it affects only speed
  const uint8_t* nodes;          // PackedNode<T>[]
  const uint32_t* vote_offsets;  // for each node that is a leaf, where its votes start
  const T* votes;
  TreeAggregate aggregate;
  int64_t targets;
  T* scores;  // [count, targets]
};

// For float and double.
template <class T>
void evaluate_trees(Context& host, const TreeParameters<T>& p);

}  // namespace onnxc::cpu
