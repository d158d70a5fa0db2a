#include <map>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

class RepeatFinder {
 public:
  void visit(Block& block) {
    std::vector<Key> own;
    for (Node* node : block.nodes) {
      // A region's results may be computed within it, so its blocks come first.
      for (Block* nested : blocks_of(*node)) visit(*nested);
      if (!originals_.empty()) use_originals(*node);
      const Compute* compute = node->as<Compute>();
      if (!compute || compute->output->foldable) continue;
      const auto [entry, is_new] = computed_.try_emplace(key_of(*compute), compute->output);
      if (is_new) {
        own.push_back(entry->first);
      } else {
        originals_[compute->output] = entry->second;
      }
    }
    for (const Key& key : own) computed_.erase(key);
  }

 private:
  using Key = std::vector<uint32_t>;

  void use_originals(Node& node) {
    for_each_expr(node, [&](Expr& expr) { expr = with_tensors(expr, originals_); });
    if (!node.as<Call>()) return;
    for_each_operand(node, [&](Value*& value) {
      if (originals_.contains(value)) value = originals_[value];
    });
  }

  // The same for two nodes that differ only in the names of their variables.
  Key key_of(const Compute& compute) {
    Key key;
    Index standard;
    for (const Expr extent : compute.output->shape) {
      Expr& variable = variables_[{standard.size(), extent->id}];
      if (!variable) variable = new_variable(extent);
      standard.push_back(variable);
      key.push_back(extent->id);
    }
    key.push_back(element_at(compute, standard)->id);
    return key;
  }

  std::map<Key, Value*> computed_;
  std::map<std::pair<size_t, uint32_t>, Expr> variables_;  // by axis and extent
  std::unordered_map<const Value*, Value*> originals_;
};

}  // namespace

void share_repeats(Program& program) { RepeatFinder().visit(program.body); }

}  // namespace onnxc::passes
