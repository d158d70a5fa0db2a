#include "onnxc/cpu/trees.h"

#include <algorithm>
#include <span>
#include <utility>

namespace onnxc::cpu {
namespace {

// Walks in flight at once, since each step waits for two dependent loads.
constexpr int kSamplesAtOnce = 8;
constexpr int64_t kTreesAtOnce = 128;
constexpr int64_t kLevelsPerTurn = 2;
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
    const int64_t grouped_end = end - (end - begin) % kSamplesAtOnce;
    for (int64_t block = begin; block < grouped_end; block += kBlock) {
      for (int64_t tree = 0; tree < p_.tree_count; ++tree) {
        walk_samples(trees_[tree], block, std::min(block + kBlock, grouped_end));
      }
    }
    for (int64_t sample = grouped_end; sample < end; ++sample) {
      for (int64_t first = 0; first < p_.tree_count; first += kTreesAtOnce) {
        walk_trees({trees_ + first, trees_ + std::min(first + kTreesAtOnce, p_.tree_count)},
                   sample);
      }
    }
  }

 private:
  void walk_samples(const PackedTree tree, int64_t begin, int64_t end) const {
    const PackedNode<T>* const nodes = nodes_;
    for (int64_t first = begin; first < end; first += kSamplesAtOnce) {
      uint32_t walks[kSamplesAtOnce];
      std::ranges::fill(walks, tree.root);
      for (uint32_t level = 0, moved = 1; level < tree.depth && moved != 0; ++level) {
        const T* sample = p_.samples + first * p_.features;
        moved = 0;
#pragma GCC unroll 8
        for (uint32_t& position : walks) {
          const uint32_t next = nodes[position].next(sample);
          moved |= next ^ position;
          position = next;
          sample += p_.features;
        }
      }
#pragma GCC unroll 8
      for (int k = 0; k < kSamplesAtOnce; ++k) {
        const T* votes = p_.votes + p_.vote_offsets[walks[k]];
        T* scores = p_.scores + (first + k) * p_.targets + tree.first_target;
        scores[0] = add_vote(kAggregate, scores[0], votes[0]);
        for (uint32_t target = 1; target < tree.targets; ++target) {
          scores[target] = add_vote(kAggregate, scores[target], votes[target]);
        }
      }
    }
  }

  // All walks go to the usual depth together. From there, those at a leaf drop out.
  void find_leaves(std::span<const PackedTree> trees, const T* sample, uint32_t* leaves) const {
    const PackedNode<T>* const nodes = nodes_;
    const auto descend = [&](std::span<uint32_t> walks, int64_t levels) {
      for (; levels > 0; --levels) {
#pragma GCC unroll 4
        for (uint32_t& position : walks) position = nodes[position].next(sample);
      }
    };
    uint32_t depth = 0;
    for (size_t k = 0; k < trees.size(); ++k) {
      leaves[k] = nodes[trees[k].root].next(sample);
      depth = std::max(depth, trees[k].depth);
    }
    descend({leaves, trees.size()}, p_.usual_depth - 1);
    if (depth <= p_.usual_depth) return;

    uint32_t walks[kTreesAtOnce];
    uint32_t owners[kTreesAtOnce];
    size_t count = 0;
    const auto keep_unfinished = [&](uint32_t position, uint32_t owner) {
      leaves[owner] = walks[count] = position;
      owners[count] = owner;
      count += !nodes[position].is_leaf_at(position);
    };
    for (uint32_t k = 0; k < trees.size(); ++k) keep_unfinished(leaves[k], k);
    while (count != 0) {
      descend({walks, count}, kLevelsPerTurn);
      const size_t before = std::exchange(count, 0);
      for (size_t k = 0; k < before; ++k) keep_unfinished(walks[k], owners[k]);
    }
  }

  // Adds the votes of tree `begin`, and of the next ones with the same targets, in a register.
  // Returns where those end.
  template <uint32_t kWidth>
  size_t vote_together(std::span<const PackedTree> trees, const uint32_t* leaves, size_t begin,
                       T* scores) const {
    const PackedTree tree = trees[begin];
    size_t end = begin + 1;
    for (uint32_t first = 0; first < tree.targets; first += kWidth) {
      const uint32_t width = std::min(kWidth, tree.targets - first);
      T* const targets = scores + tree.first_target + first;
      T totals[kWidth];
#pragma GCC unroll 4
      for (uint32_t k = 0; k < kWidth; ++k) totals[k] = targets[std::min(k, width - 1)];
      end = begin;
      do {
        const T* votes = p_.votes + first + p_.vote_offsets[leaves[end]];
#pragma GCC unroll 4
        for (uint32_t k = 0; k < kWidth; ++k) totals[k] = add_vote(kAggregate, totals[k], votes[k]);
        ++end;
      } while (end < trees.size() && trees[end].first_target == tree.first_target &&
               trees[end].targets == tree.targets);
      for (uint32_t k = 0; k < width; ++k) targets[k] = totals[k];
    }
    return end;
  }

  void walk_trees(std::span<const PackedTree> trees, int64_t sample) const {
    uint32_t leaves[kTreesAtOnce];
    find_leaves(trees, p_.samples + sample * p_.features, leaves);
    T* const scores = p_.scores + sample * p_.targets;
    for (size_t next = 0; next < trees.size();) {
      next = trees[next].targets == 1 ? vote_together<1>(trees, leaves, next, scores)
                                      : vote_together<kVotesAtOnce>(trees, leaves, next, scores);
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
  const int64_t grain = std::max<int64_t>(kSamplesAtOnce, kWalksPerTask / (p.tree_count + 1));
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
