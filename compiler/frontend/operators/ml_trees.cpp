#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/frontend/forest.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/ml_scores.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/tables.h"

namespace onnxc::frontend {
namespace {

using Comparison = Forest::Comparison;
using Link = Forest::Link;

std::vector<double> to_doubles(Tensor table) {
  if (!table) return {};
  if (table.type() == kString) refuse("a tensor of strings stands where numbers belong");
  const std::span<const double> values = constant_of(cast(table, kFloat64))->elements<double>();
  return {values.begin(), values.end()};
}

// From attribute `name`, or from the one that holds the same in double precision.
std::vector<double> read_numbers(Op& op, const std::string& name) {
  const Tensor list = attribute_table(op, name);
  const Tensor tensor = attribute_table(op, name + "_as_tensor");
  if (list && tensor) refuse("both {} and {}_as_tensor are set", name, name);
  return to_doubles(list ? list : tensor);
}

template <class T>
std::vector<T> of_length(std::vector<T> values, size_t length, const std::string& name) {
  if (values.size() != length)
    refuse("{} has {} entries, expected {}", name, values.size(), length);
  return values;
}

std::vector<int64_t> read_column(Op& op, const std::string& name, size_t length) {
  return of_length(op.integers(name), length, name);
}

std::vector<int64_t> read_nan_rules(Op& op, size_t length) {
  const std::string name = "nodes_missing_value_tracks_true";
  return op.integers(name).empty() ? std::vector<int64_t>(length) : read_column(op, name, length);
}

Tensor read_tree_samples(const Op& op) {
  return read_samples(op, arithmetic_type(op.input(0).type()) == kFloat32 ? kFloat32 : kFloat64);
}

Comparison comparison_named(const std::string& mode) {
  constexpr const char* kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                    "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::find(std::begin(kModes), std::end(kModes), mode);
  if (found == std::end(kModes)) refuse("nodes_modes holds '{}'", mode);
  return static_cast<Comparison>(found - kModes);
}

// The nodes of TreeEnsembleClassifier and TreeEnsembleRegressor, by tree and node number.
class NumberedNodes {
 public:
  void add(int64_t tree, int64_t node, Link link) {
    if (!links_.try_emplace({tree, node}, link).second) {
      refuse("tree {} has two nodes numbered {}", tree, node);
    }
  }

  Link find(int64_t tree, int64_t node) const {
    const auto found = links_.find({tree, node});
    if (found == links_.end()) refuse("tree {} has no node {}", tree, node);
    return found->second;
  }

 private:
  std::map<std::pair<int64_t, int64_t>, Link> links_;
};

void read_numbered_nodes(Op& op, Forest& forest, NumberedNodes& nodes) {
  op.has_no_effect("nodes_hitrates");
  op.has_no_effect("nodes_hitrates_as_tensor");
  const std::vector<std::string> modes = op.strings("nodes_modes");
  const size_t count = modes.size();
  const auto trees = read_column(op, "nodes_treeids", count);
  const auto numbers = read_column(op, "nodes_nodeids", count);
  const auto features = read_column(op, "nodes_featureids", count);
  const auto if_true = read_column(op, "nodes_truenodeids", count);
  const auto if_false = read_column(op, "nodes_falsenodeids", count);
  const auto values = of_length(read_numbers(op, "nodes_values"), count, "nodes_values");
  const auto nan_rules = read_nan_rules(op, count);

  std::set<int64_t> rooted;  // a tree's first node is its root
  int64_t test_count = 0;
  for (size_t k = 0; k < count; ++k) {
    const bool is_leaf = modes[k] == "LEAF";
    const Link link{is_leaf, is_leaf ? std::ssize(forest.leaves) : test_count++};
    if (is_leaf) forest.leaves.emplace_back();
    nodes.add(trees[k], numbers[k], link);
    if (rooted.insert(trees[k]).second) forest.roots.push_back(link);
  }
  for (size_t k = 0; k < count; ++k) {
    if (modes[k] == "LEAF") continue;
    forest.tests.push_back({features[k],
                            comparison_named(modes[k]),
                            {values[k]},
                            nan_rules[k] != 0,
                            nodes.find(trees[k], if_true[k]),
                            nodes.find(trees[k], if_false[k])});
  }
}

// `kind` is "class" or "target".
Forest read_numbered_forest(Op& op, const std::string& kind) {
  Forest forest;
  NumberedNodes nodes;
  read_numbered_nodes(op, forest, nodes);
  const std::vector<double> weights = read_numbers(op, kind + "_weights");
  const auto trees = read_column(op, kind + "_treeids", weights.size());
  const auto numbers = read_column(op, kind + "_nodeids", weights.size());
  const auto targets = read_column(op, kind + "_ids", weights.size());
  for (size_t k = 0; k < weights.size(); ++k) {
    const Link link = nodes.find(trees[k], numbers[k]);
    if (link.is_leaf) forest.leaves[link.index].push_back({targets[k], weights[k]});
  }
  return forest;
}

Tensor scores_of(const Op& op, const Forest& forest, const std::vector<double>& base_values) {
  const Tensor scores = evaluate_forest(forest, read_tree_samples(op));
  if (base_values.empty()) return scores;
  const Tensor base = table_of(kFloat64, of_length(base_values, forest.targets, "base_values"));
  return map(scores, cast(base, scores.type()), scores.type(),
             [](Expr a, Expr b) { return a + b; });
}

// For a classifier's decision path, skl2onnx repeats each leaf's vote once per class and means one.
void drop_repeated_votes(Forest& forest) {
  for (auto& leaf : forest.leaves) {
    const auto repeats = std::ranges::unique(
        leaf, {}, [](const Forest::Vote& vote) { return std::pair(vote.target, vote.weight); });
    leaf.erase(repeats.begin(), repeats.end());
  }
}

void tree_regressor(Op& op) {
  Forest forest = read_numbered_forest(op, "target");
  forest.targets = op.integer("n_targets");
  if (forest.targets == 1) drop_repeated_votes(forest);
  forest.aggregate =
      read_enum<Forest::Aggregate>(op, "aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"});
  const Tensor scores = scores_of(op, forest, read_numbers(op, "base_values"));
  op.set_output(cast(transform_scores(scores, read_post_transform(op)), kFloat32));
}

// Converters give a binary classifier votes for one class only, and mean the second by it. The
// votes are a probability when none is negative and nothing transforms them.
Tensor binary_scores(Op& op, Forest forest, int64_t voted_class) {
  bool is_probability = read_post_transform(op) == PostTransform::kNone ||
                        read_post_transform(op) == PostTransform::kProbit;
  for (auto& leaf : forest.leaves) {
    for (Forest::Vote& vote : leaf) {
      vote.target = 0;
      is_probability = is_probability && vote.weight >= 0;
    }
  }
  forest.targets = 1;
  std::vector<double> base_values = read_numbers(op, "base_values");
  if (base_values.size() == 2) base_values = {base_values[voted_class]};
  return both_classes(scores_of(op, forest, base_values), is_probability);
}

void tree_classifier(Op& op) {
  const Tensor labels = one_table_of(op, {"classlabels_int64s", "classlabels_strings"});
  Forest forest = read_numbered_forest(op, "class");
  forest.targets = *labels.dim(0).as_integer();
  const std::vector<int64_t> ids = op.integers("class_ids");
  const std::set<int64_t> voted(ids.begin(), ids.end());
  const bool is_binary = forest.targets == 2 && voted.size() == 1 && (ids[0] == 0 || ids[0] == 1);
  const Tensor scores = is_binary ? binary_scores(op, std::move(forest), ids[0])
                                  : scores_of(op, forest, read_numbers(op, "base_values"));
  op.set_output(0, labels_at(labels, best_columns(scores)));
  op.set_output(1, cast(transform_scores(scores, read_post_transform(op)), kFloat32));
}

template <class Number, class Enum>
Enum enumerator(Number number, Enum last, const char* what) {
  if (!(number >= 0 && number <= static_cast<int>(last))) refuse("{} holds {}", what, number);
  return static_cast<Enum>(static_cast<int>(number));
}

std::vector<Link> read_links(Op& op, const std::string& side, size_t count) {
  const auto is_leaf = read_column(op, "nodes_" + side + "leafs", count);
  const auto indices = read_column(op, "nodes_" + side + "nodeids", count);
  std::vector<Link> links;
  for (size_t k = 0; k < count; ++k) links.push_back({is_leaf[k] != 0, indices[k]});
  return links;
}

std::vector<Forest::Test> read_tests(Op& op) {
  op.has_no_effect("nodes_hitrates");
  const std::vector<double> modes = read_numbers(op, "nodes_modes");
  const size_t count = modes.size();
  const auto features = read_column(op, "nodes_featureids", count);
  const auto splits = of_length(read_numbers(op, "nodes_splits"), count, "nodes_splits");
  const auto nan_rules = read_nan_rules(op, count);
  const auto if_true = read_links(op, "true", count);
  const auto if_false = read_links(op, "false", count);
  const std::vector<double> members = read_numbers(op, "membership_values");

  std::vector<Forest::Test> tests;
  auto next_set = members.begin();
  for (size_t k = 0; k < count; ++k) {
    const auto comparison = enumerator(modes[k], Comparison::kMember, "nodes_modes");
    tests.push_back(
        {features[k], comparison, {splits[k]}, nan_rules[k] != 0, if_true[k], if_false[k]});
    if (comparison != Comparison::kMember) continue;
    if (next_set == members.end()) refuse("membership_values has too few sets");
    const auto end = std::find_if(next_set, members.end(), [](double x) { return std::isnan(x); });
    tests.back().values.assign(next_set, end);
    next_set = end == members.end() ? end : end + 1;
  }
  return tests;
}

void tree_ensemble(Op& op) {
  Forest forest{.tests = read_tests(op), .targets = op.integer("n_targets")};
  forest.aggregate =
      enumerator(op.integer("aggregate_function"), Forest::Aggregate::kMax, "aggregate_function");
  for (const int64_t root : op.integers("tree_roots")) forest.roots.push_back({false, root});
  const std::vector<double> weights = read_numbers(op, "leaf_weights");
  const auto targets = read_column(op, "leaf_targetids", weights.size());
  for (size_t k = 0; k < weights.size(); ++k) forest.leaves.push_back({{targets[k], weights[k]}});
  const auto transform =
      enumerator(op.integer("post_transform"), PostTransform::kProbit, "post_transform");
  op.set_output(cast(transform_scores(scores_of(op, forest, {}), transform), op.input(0).type()));
}

const Family kTrees([](KernelTable& table) {
  table.add("TreeEnsemble", {5}, tree_ensemble, kMlDomain);
  table.add("TreeEnsembleClassifier", {1, 3, 5}, tree_classifier, kMlDomain);
  table.add("TreeEnsembleRegressor", {1, 3, 5}, tree_regressor, kMlDomain);
});

}  // namespace
}  // namespace onnxc::frontend
