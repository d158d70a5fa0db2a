#include "compiler/planner/side_by_side.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/rewrite.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {
namespace {

using namespace ir;

constexpr size_t kMaxGroupSize = 6;
constexpr size_t kMaxGroupsBack = 256;
// Moving a kernel up keeps its result in memory for longer. This many elements of such results may
// wait at once, and one more tensor.
constexpr double kMaxWaitingElements = 1 << 24;

// A Let or Check that needs no tensor, and so can come before any kernel.
bool is_size_arithmetic(const Node& node) {
  return (node.as<Let>() != nullptr || node.as<Check>() != nullptr) && inputs_of(node).empty();
}

// Whether a node does nothing but queue kernels that write new tensors.
bool only_queues_kernels(const Node& node) {
  if (node.device != Device::kGpu) return false;
  const Call* call = node.as<Call>();
  if (call == nullptr) return node.as<Compute>() != nullptr;
  const auto is_plain = [](const Argument& argument) {
    return !argument.on_host && argument.kind != Argument::Kind::kUpdate &&
           (argument.value == nullptr || !argument.value->is_sequence);
  };
  return symbols_defined_by(node).empty() && std::ranges::all_of(call->arguments, is_plain);
}

// The runtime's other kernels always wait for what came before.
bool can_start_early(const Node& node) {
  const Call* call = node.as<Call>();
  return call == nullptr || call->header == "products" || call->header == "recurrent";
}

// A stretch of nodes that may run in any order that their tensors allow.
class Stretch {
 public:
  bool add(Node& node) {
    if (is_size_arithmetic(node)) {
      opening_.push_back(&node);
    } else if (node.as<Alias>() != nullptr) {
      const size_t ready = first_group_after_inputs(node);
      (ready == 0 ? opening_ : groups_[ready - 1].views).push_back(&node);
      ready_from_[results_of(node).front()] = ready;
    } else if (only_queues_kernels(node)) {
      add_kernel(node);
    } else {
      return false;
    }
    return true;
  }

  void append_to(Block& block) const {
    std::ranges::copy(opening_, back_inserter(block.nodes));
    for (const Group& group : groups_) {
      std::ranges::copy(group.kernels, back_inserter(block.nodes));
      std::ranges::copy(group.views, back_inserter(block.nodes));
    }
  }

 private:
  struct Group {
    std::vector<Node*> kernels;  // none of which reads another's result
    std::vector<Node*> views;    // of those results
    double waiting = 0;          // elements that were made early, and that a later group reads
  };

  size_t first_group_after_inputs(const Node& node) {
    size_t first = 0;
    for (const Value* input : inputs_of(node)) first = std::max(first, ready_from_[input]);
    return first;
  }

  void add_kernel(Node& node) {
    size_t group = groups_.size();
    if (can_start_early(node)) {
      const size_t first =
          std::max(first_group_after_inputs(node), group - std::min(group, kMaxGroupsBack));
      while (group > first && groups_[group - 1].waiting < kMaxWaitingElements) --group;
      while (group < groups_.size() && groups_[group].kernels.size() == kMaxGroupSize) ++group;
    }
    for (Value* input : inputs_of(node)) note_wait(storage_of(input), group);
    node.is_alongside = group < groups_.size();
    if (!node.is_alongside) groups_.emplace_back();
    groups_[group].kernels.push_back(&node);
    for (const Value* result : results_of(node)) {
      ready_from_[result] = group + 1;
      if (node.is_alongside) made_early_[result] = groups_.size();
    }
  }

  void note_wait(const Value* value, size_t reader) {
    const auto early = made_early_.extract(value);
    if (!early) return;
    const double elements = estimate(product(value->shape));
    for (size_t group = ready_from_[value]; group < std::min(reader, early.mapped()); ++group) {
      groups_[group].waiting += elements;
    }
  }

  std::vector<Node*> opening_;
  std::vector<Group> groups_;
  std::unordered_map<const Value*, size_t> ready_from_;  // the first group that may read each
  std::unordered_map<const Value*, size_t> made_early_;  // where each would else have been made
};

void regroup(Block& block) {
  Stretch stretch;
  for (Node* node : std::exchange(block.nodes, {})) {
    for (Block* nested : blocks_of(*node)) regroup(*nested);
    if (stretch.add(*node)) continue;
    std::exchange(stretch, {}).append_to(block);
    block.nodes.push_back(node);
  }
  stretch.append_to(block);
}

}  // namespace

void run_side_by_side(Program& program) { regroup(program.body); }

}  // namespace onnxc::planner
