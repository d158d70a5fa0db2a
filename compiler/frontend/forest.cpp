#include "compiler/frontend/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <unordered_map>

#include "compiler/frontend/tables.h"
#include "onnxc/packed_trees.h"

namespace onnxc::frontend {
namespace {

using Comparison = Forest::Comparison;
using Aggregate = Forest::Aggregate;
using Link = Forest::Link;

constexpr int64_t kMaxEntries = int64_t{1} << 28;

TreeAggregate packed_aggregate(Aggregate aggregate) {
  if (aggregate == Aggregate::kMin) return TreeAggregate::kMin;
  return aggregate == Aggregate::kMax ? TreeAggregate::kMax : TreeAggregate::kSum;
}

// A test as thresholds in rising order. Its outcome flips each time that x <= threshold fails, as
// it does at every threshold for NaN.
template <class T>
struct TestSteps {
  std::vector<T> thresholds;
  bool first_outcome = false;

  bool outcome(size_t passed) const { return first_outcome != (passed % 2 == 1); }

  // From here on, x > value or x >= value.
  void flip_after(double value, bool inclusive) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    if (std::isnan(value)) return;
    if (inclusive && value == -kInfinity) {
      first_outcome = !first_outcome;
      return;
    }
    T threshold = static_cast<T>(value);
    if (threshold > value || (inclusive && threshold == value)) {
      threshold = std::nextafter(threshold, -kInfinity);
    }
    thresholds.push_back(threshold);
  }
};

template <class T>
TestSteps<T> steps_of(const Forest::Test& test) {
  const Comparison comparison = test.comparison;
  TestSteps<T> steps;
  if (comparison < Comparison::kEqual) {
    steps.first_outcome = comparison <= Comparison::kLess && !std::isnan(test.values[0]);
    steps.flip_after(test.values[0],
                     comparison == Comparison::kLess || comparison == Comparison::kGreaterEqual);
  } else {
    steps.first_outcome = comparison == Comparison::kNotEqual;
    std::vector<double> members = test.values;
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
    for (const double member : members) {
      steps.flip_after(member, true);
      steps.flip_after(member, false);
    }
  }
  const bool nan_outcome = test.nan_is_true || comparison == Comparison::kNotEqual;
  // Only NaN passes an infinite threshold.
  while (steps.thresholds.empty() || steps.outcome(steps.thresholds.size()) != nan_outcome) {
    steps.thresholds.push_back(std::numeric_limits<T>::infinity());
  }
  return steps;
}

// What lies under a node.
struct Reach {
  int64_t depth = 0;  // in packed nodes, at most
  int64_t first_target = INT64_MAX;
  int64_t end_target = 0;

  void include(const Reach& other) {
    depth = std::max(depth, other.depth);
    first_target = std::min(first_target, other.first_target);
    end_target = std::max(end_target, other.end_target);
  }
};

template <class T>
class Packer {
 public:
  explicit Packer(const Forest& forest) : forest_(forest), reaches_(forest.tests.size()) {
    for (const Forest::Test& test : forest.tests) steps_.push_back(steps_of<T>(test));
    measure_tests();
    for (const Link root : forest.roots) add_tree(root);
    votes.resize(votes.size() + kVotesAtOnce - 1);
  }

  std::vector<PackedTree> trees;
  std::vector<PackedNode<T>> nodes;
  std::vector<uint32_t> vote_offsets;  // by node
  std::vector<T> votes;

  // Shallow leaves take most samples, so this is a little more than a balanced tree's.
  int64_t usual_depth() const {
    int64_t total = 0;
    for (size_t k = 0; k < trees.size(); ++k) {
      const size_t end = k + 1 < trees.size() ? trees[k + 1].root : nodes.size();
      total += std::min<int64_t>(trees[k].depth, std::bit_width(end - trees[k].root));
    }
    return std::lround(static_cast<double>(total) / std::max<double>(trees.size(), 1));
  }

 private:
  // The node to fill in for a leaf, or for the thresholds [begin, end) of a test.
  struct Pending {
    size_t node;
    Link link;
    size_t begin = 0;
    size_t end = 0;  // 0 for the whole test
  };

  Reach reach_of(Link link) const {
    if (!link.is_leaf) return reaches_[link.index];
    Reach reach;
    for (const auto& vote : forest_.leaves[link.index])
      reach.include({0, vote.target, vote.target + 1});
    return reach;
  }

  // Children before parents; a test that is never reached that way lies on or above a cycle.
  void measure_tests() {
    const size_t count = forest_.tests.size();
    std::vector<std::vector<size_t>> parents(count);
    std::vector<int> waiting(count);
    std::vector<size_t> ready;
    for (size_t k = 0; k < count; ++k) {
      for (const Link child : {forest_.tests[k].if_true, forest_.tests[k].if_false}) {
        if (child.is_leaf) continue;
        parents[child.index].push_back(k);
        ++waiting[k];
      }
      if (waiting[k] == 0) ready.push_back(k);
    }
    for (size_t next = 0; next < ready.size(); ++next) {
      const size_t k = ready[next];
      reaches_[k] = reach_of(forest_.tests[k].if_true);
      reaches_[k].include(reach_of(forest_.tests[k].if_false));
      reaches_[k].depth += std::bit_width(steps_[k].thresholds.size());
      for (const size_t parent : parents[k]) {
        if (--waiting[parent] == 0) ready.push_back(parent);
      }
    }
    if (ready.size() != count) refuse("a tree has a cycle");
  }

  // Depth first, and the deeper side first, so that a walk touches few cache lines.
  void add_tree(Link root) {
    const Reach reach = reach_of(root);
    if (reach.end_target == 0) return;
    trees.push_back({add_nodes(1), static_cast<uint32_t>(reach.depth),
                     static_cast<uint32_t>(reach.first_target),
                     static_cast<uint32_t>(reach.end_target - reach.first_target)});
    std::unordered_map<int64_t, size_t> first_node_of_test;
    for (std::vector<Pending> stack = {{trees.back().root, root}}; !stack.empty();) {
      Pending pending = stack.back();
      stack.pop_back();
      if (pending.link.is_leaf) {
        set_leaf(pending.node, forest_.leaves[pending.link.index]);
        continue;
      }
      if (pending.end == 0) {
        const auto [first, is_new] =
            first_node_of_test.try_emplace(pending.link.index, pending.node);
        nodes[pending.node] = nodes[first->second];
        if (!is_new) continue;
        pending.end = steps_[pending.link.index].thresholds.size();
      }
      set_test(pending, stack);
    }
  }

  void set_test(const Pending& pending, std::vector<Pending>& stack) {
    const Forest::Test& test = forest_.tests[pending.link.index];
    const TestSteps<T>& steps = steps_[pending.link.index];
    const size_t middle = (pending.begin + pending.end) / 2;
    const uint32_t children = add_nodes(2);
    nodes[pending.node] = {steps.thresholds[middle], static_cast<uint32_t>(test.feature), children};
    const auto child = [&](size_t node, size_t begin, size_t end) -> Pending {
      if (begin < end) return {node, pending.link, begin, end};
      return {node, steps.outcome(begin) ? test.if_true : test.if_false};
    };
    Pending first = child(children, pending.begin, middle);
    Pending second = child(children + 1, middle + 1, pending.end);
    if (reach_of(first.link).depth < reach_of(second.link).depth) std::swap(first, second);
    stack.insert(stack.end(), {second, first});
  }

  void set_leaf(size_t node, const std::vector<Forest::Vote>& leaf) {
    const PackedTree& tree = trees.back();
    const TreeAggregate aggregate = packed_aggregate(forest_.aggregate);
    nodes[node] = PackedNode<T>::leaf(static_cast<uint32_t>(node));
    const uint32_t offset = grow(votes, tree.targets, no_vote<T>(aggregate));
    for (const Forest::Vote& vote : leaf) {
      T& slot = votes[offset + vote.target - tree.first_target];
      slot = add_vote(aggregate, slot, static_cast<T>(vote.weight));
    }
    // The leaves of a fully grown classifier have only as many kinds of vote as there are classes.
    const std::string bytes(reinterpret_cast<const char*>(&votes[offset]),
                            tree.targets * sizeof(T));
    vote_offsets[node] = offset_of_votes_.try_emplace(bytes, offset).first->second;
    if (vote_offsets[node] != offset) votes.resize(offset);
  }

  uint32_t add_nodes(size_t count) {
    grow(vote_offsets, count, {});
    return grow(nodes, count, {});
  }

  template <class Entry>
  static uint32_t grow(std::vector<Entry>& entries, size_t count, Entry value) {
    if (entries.size() + count > kMaxEntries) {
      refuse("its trees have more than {} nodes or votes", kMaxEntries);
    }
    entries.insert(entries.end(), count, value);
    return static_cast<uint32_t>(entries.size() - count);
  }

  const Forest& forest_;
  std::vector<TestSteps<T>> steps_;
  std::vector<Reach> reaches_;
  std::unordered_map<std::string, uint32_t> offset_of_votes_;
};

template <class Record>
Tensor bytes_of(const std::vector<Record>& records) {
  const auto size = static_cast<int64_t>(records.size() * sizeof(Record));
  return constant_tensor(Constant::copy_of(kUInt8, {size}, records.data()));
}

template <class T>
Tensor call_kernel(const Forest& forest, Tensor samples) {
  constexpr const char* kAggregateNames[] = {"kSum", "kMin", "kMax"};
  const Packer<T> packed(forest);
  const Type type = samples.type();
  CallBuilder call("trees", "evaluate_trees", {type});
  call.input("samples", samples).scalar("count", samples.dim(0)).scalar("features", samples.dim(1));
  call.input("trees", bytes_of(packed.trees)).scalar("tree_count", std::ssize(packed.trees));
  call.scalar("usual_depth", packed.usual_depth());
  call.input("nodes", bytes_of(packed.nodes));
  call.input("vote_offsets", table_of(kUInt32, packed.vote_offsets));
  call.input("votes", table_of(type, packed.votes));
  call.code("aggregate",
            text("onnxc::TreeAggregate::{}",
                 kAggregateNames[static_cast<int>(packed_aggregate(forest.aggregate))]));
  call.scalar("targets", forest.targets);
  const Tensor scores = call.output("scores", type, {samples.dim(0), forest.targets});
  call.host_only("trees are walked on the host").finish();
  return scores;
}

void require_below(int64_t value, int64_t end, const char* what) {
  if (value < 0 || value >= end) refuse("{} {} is out of range [0, {})", what, value, end);
}

void check_ranges(const Forest& forest, Expr features) {
  const auto check_link = [&](Link link) {
    require_below(link.index, link.is_leaf ? std::ssize(forest.leaves) : std::ssize(forest.tests),
                  link.is_leaf ? "leaf" : "node");
  };
  require_below(forest.targets, kMaxEntries, "the target count");
  std::ranges::for_each(forest.roots, check_link);
  int64_t last_feature = 0;
  for (const Forest::Test& test : forest.tests) {
    check_link(test.if_true);
    check_link(test.if_false);
    require_below(test.feature, INT32_MAX, "feature");
    last_feature = std::max(last_feature, test.feature);
  }
  require(last_feature < features, "its trees read feature {}, but X has {}",
          {last_feature, features});
  for (const auto& leaf : forest.leaves) {
    for (const Forest::Vote& vote : leaf) require_below(vote.target, forest.targets, "target");
  }
}

}  // namespace

Tensor evaluate_forest(const Forest& forest, Tensor samples) {
  check_ranges(forest, samples.dim(1));
  const Type type = samples.type();
  const Tensor scores =
      type == kFloat32 ? call_kernel<float>(forest, samples) : call_kernel<double>(forest, samples);
  if (forest.aggregate == Aggregate::kSum) return scores;
  return map(scores, type, [&](Expr score) {
    if (forest.aggregate == Aggregate::kAverage) {
      return score / static_cast<double>(std::max<size_t>(forest.roots.size(), 1));
    }
    const Expr unvoted = forest.aggregate == Aggregate::kMin ? highest(type) : lowest(type);
    return select(eq(score, unvoted), 0.0, score);
  });
}

}  // namespace onnxc::frontend
