#include "onnxc/cpu/trees.h"

#include <algorithm>

namespace onnxc::cpu {
namespace {

// Walks in flight at once. Each step waits for two dependent loads, which this many cover.
constexpr int kLanes = 8;
// Samples that go through one tree while its nodes are in cache.
constexpr int64_t kBlock = 256;
constexpr int64_t kWalksPerTask = 8192;

template <class T, TreeAggregate kAggregate>
class Walker {
 public:
  explicit Walker(const TreeParameters<T>& p)
      : p_(p),
        trees_(reinterpret_cast<const PackedTree*>(p.trees)),
        nodes_(reinterpret_cast<const PackedNode<T>*>(p.nodes)) {}

  void score(int64_t begin, int64_t end) const {
    std::fill(p_.scores + begin * p_.targets, p_.scores + end * p_.targets, no_vote<T>(kAggregate));
    const int64_t grouped_end = end - (end - begin) % kLanes;
    for (int64_t block = begin; block < grouped_end; block += kBlock) {
      for (int64_t tree = 0; tree < p_.tree_count; ++tree) {
        walk_samples(trees_[tree], block, std::min(block + kBlock, grouped_end));
      }
    }
    for (int64_t sample = grouped_end; sample < end; ++sample) walk_trees(sample);
  }

 private:
  // Takes each lane to its leaf. Lane k reads the sample `k * stride` after the first.
  [[gnu::always_inline]] void descend(uint32_t (&at)[kLanes], uint32_t depth, const T* first,
                                      int64_t stride) const {
    const PackedNode<T>* const nodes = nodes_;
    for (uint32_t level = 0; level < depth; ++level) {
      const T* sample = first;
      uint32_t moved = 0;
#pragma GCC unroll 8
      for (uint32_t& position : at) {
        const PackedNode<T>& node = nodes[position];
        const uint32_t next = node.children + !(sample[node.feature] <= node.threshold);
        moved |= next ^ position;
        position = next;
        sample += stride;
      }
      if (moved == 0) break;
    }
  }

  [[gnu::always_inline]] void vote(const PackedTree& tree, uint32_t leaf, int64_t sample) const {
    const T* votes = p_.votes + p_.vote_offsets[leaf];
    T* scores = p_.scores + sample * p_.targets + tree.first_target;
    scores[0] = add_vote(kAggregate, scores[0], votes[0]);
    for (uint32_t k = 1; k < tree.targets; ++k)
      scores[k] = add_vote(kAggregate, scores[k], votes[k]);
  }

  void walk_samples(const PackedTree tree, int64_t begin, int64_t end) const {
    for (int64_t first = begin; first < end; first += kLanes) {
      uint32_t at[kLanes];
      std::fill_n(at, kLanes, tree.root);
      descend(at, tree.depth, p_.samples + first * p_.features, p_.features);
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) vote(tree, at[lane], first + lane);
    }
  }

  void walk_trees(int64_t sample) const {
    for (int64_t first = 0; first < p_.tree_count; first += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, p_.tree_count - first);
      uint32_t at[kLanes];
      uint32_t depth = 0;
      for (int lane = 0; lane < kLanes; ++lane) {
        const PackedTree& tree = trees_[first + std::min<int64_t>(lane, count - 1)];
        at[lane] = tree.root;
        depth = std::max(depth, tree.depth);
      }
      descend(at, depth, p_.samples + sample * p_.features, 0);
      for (int lane = 0; lane < count; ++lane) vote(trees_[first + lane], at[lane], sample);
    }
  }

  const TreeParameters<T> p_;
  const PackedTree* trees_;
  const PackedNode<T>* nodes_;
};

}  // namespace

template <class T>
void evaluate_trees(Context& host, const TreeParameters<T>& p) {
  using enum TreeAggregate;
  const int64_t grain = std::max<int64_t>(kLanes, kWalksPerTask / (p.tree_count + 1));
  host.parallel_for(p.count, grain, [&](int64_t begin, int64_t end) {
    switch (p.aggregate) {
      case kSum: return Walker<T, kSum>(p).score(begin, end);
      case kMin: return Walker<T, kMin>(p).score(begin, end);
      case kMax: return Walker<T, kMax>(p).score(begin, end);
    }
  });
}

template void evaluate_trees(Context&, const TreeParameters<float>&);
template void evaluate_trees(Context&, const TreeParameters<double>&);

}  // namespace onnxc::cpu
