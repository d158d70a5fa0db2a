#include "compiler/frontend/graph_importer.h"

#include <algorithm>
#include <utility>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/merge.h"
#include "compiler/frontend/schemas.h"

namespace onnxc::frontend {
namespace {

// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

// Whatever the action refuses holds for all inputs.
void statically(FunctionRef<void()> action) {
  try {
    action();
  } catch (const CompileError& error) {
    throw StaticError(error.what());
  }
}

std::vector<std::string> names_of(const OnnxValues& values) {
  std::vector<std::string> names;
  for (const OnnxValue* value : values) names.push_back(value ? value->name : "");
  return names;
}

// Gives very deep sizes a name. Else a chain of nodes, each with sizes that are formulas of the
// last one's, would take quadratic time.
Tensor with_shallow_sizes(Tensor tensor) {
  constexpr int kMaxSizeDepth = 64;
  if (tensor->is_sequence) return tensor;
  Shape shape = tensor.shape();
  for (Expr& size : shape) {
    if (size->depth > kMaxSizeDepth) size = let(size, "size", {0, ir::kMaxSize});
  }
  if (shape == tensor.shape()) return tensor;
  Value* renamed = Program::current().new_value(tensor.type(), shape);
  append(ir::Alias{renamed, tensor.value(), 0});
  return renamed;
}

}  // namespace

Operands GraphImporter::import_graph(const OnnxGraph& graph, const Operands& arguments,
                                     Block& block, RankCheck require_ranks) {
  Path path{.parent = path_};
  const Override entered(path_, &path);
  on_each_leaf(path, [&] { import_nodes(graph, arguments); });
  if (path.fork) {
    on_each_leaf(path, [&] { require_ranks(operands(graph.outputs)); });
    close_forks(path, graph, static_cast<int>(graph.nodes.size()) - 1);
  }
  if (path.fork) {
    throw StaticError(text("the rank or type of a graph output depends on the branch taken by {}",
                           path.fork->origin->describe()));
  }
  block.nodes.insert(block.nodes.end(), path.block.nodes.begin(), path.block.nodes.end());
  return operands(graph.outputs);
}

void GraphImporter::inline_graph(const OnnxGraph& graph, const Operands& arguments,
                                 const OnnxValues& results) {
  if (results.size() > graph.outputs.size()) {
    throw StaticError(
        text("it has {} outputs, but its body has {}", results.size(), graph.outputs.size()));
  }
  import_nodes(graph, arguments);
  on_each_leaf(*path_, [&] {
    for (size_t k = 0; k < results.size(); ++k) bind(results[k], operand(graph.outputs[k]));
  });
}

void GraphImporter::branch(Expr condition, const OnnxGraph& if_true, const OnnxGraph& if_false,
                           const OnnxValues& results) {
  Path& path = *path_;
  path.fork = std::make_unique<Fork>(condition, Insertion::current().origin());
  for (Path& side : path.fork->sides) side.parent = &path;
  on_both_sides(path, [&](int side) {
    on_each_leaf(path.fork->sides[side],
                 [&] { inline_graph(side == 0 ? if_true : if_false, {}, results); });
  });
}

Operand GraphImporter::operand(const OnnxValue* value) const {
  for (const Path* path = path_; path != nullptr; path = path->parent) {
    const auto found = path->bindings.find(value);
    if (found != path->bindings.end()) return found->second;
  }
  return {};
}

void GraphImporter::bind(const OnnxValue* value, Operand operand) {
  if (value == nullptr) return;
  if (operand.tensor) {
    if (operand.tensor.rank() > kMaxRank) {
      refuse("'{}' has rank {}; the limit is {}", value->name, operand.tensor.rank(), kMaxRank);
    }
    operand.tensor = with_shallow_sizes(operand.tensor);
    if (operand.tensor->name.empty()) operand.tensor->name = value->name;
  }
  path_->bindings[value] = std::move(operand);
}

Operands GraphImporter::operands(const OnnxValues& values) const {
  Operands result;
  for (const OnnxValue* value : values) result.push_back(operand(value));
  return result;
}

void GraphImporter::import_nodes(const OnnxGraph& graph, const Operands& arguments) {
  if (depth_ > kMaxNesting) {
    throw StaticError(text("subgraphs and functions are nested more than {} deep", kMaxNesting));
  }
  if (arguments.size() > graph.inputs.size()) {
    throw StaticError(
        text("its body takes {} inputs, but is given {}", graph.inputs.size(), arguments.size()));
  }
  const Override deeper(depth_, depth_ + 1);
  for (const OnnxValue& value : graph.values) {
    if (value.initializer) bind(&value, {constant_tensor(*value.initializer)});
  }
  for (size_t k = 0; k < graph.inputs.size(); ++k) {
    bind(graph.inputs[k], k < arguments.size() ? arguments[k] : Operand());
  }
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    on_each_leaf(*path_, [&] { import_node(graph.nodes[position]); });
    if (close_forks(*path_, graph, position) > kMaxVariants) {
      throw StaticError(text("If nodes give more than {} combinations of ranks", kMaxVariants));
    }
  }
}

void GraphImporter::import_node(const OnnxNode& written) {
  const Insertion insertion(origin_of(written));
  try {
    OnnxNode node = with_caller_attributes(written);
    lower(node);
  } catch (const StaticError& error) {
    throw StaticError(text("{}: {}", written.describe(), error.what()));
  } catch (const CompileError& error) {
    refuse("{}: {}", written.describe(), error.what());
  } catch (const std::logic_error& error) {
    throw std::logic_error(text("{}, in {}", error.what(), written.describe()));
  }
}

void GraphImporter::lower(OnnxNode& node) {
  const Operands inputs = operands(node.inputs);
  if (node.function != nullptr) return call(node, *node.function, inputs);
  if (node.schema != nullptr) {
    statically([&] { complete_attributes(node); });
    check_operands(node, inputs);
  }
  if (node.row == nullptr) {
    OnnxFunction& function = *schema_functions_.emplace_back(schema_function(node, inputs));
    statically([&] { resolve(function); });
    return call(node, function, inputs);
  }
  Op op(node, *this);
  node.row->lowering(op);
  op.refuse_unread_attributes();
  if (path_->fork) return;
  for (const OnnxValue* output : node.outputs) {
    if (output != nullptr && !operand(output).tensor) {
      refuse("with these attributes it has no output for '{}'", output->name);
    }
  }
}

void GraphImporter::call(const OnnxNode& node, const OnnxFunction& function,
                         const Operands& inputs) {
  const Override called(caller_, {&node, &function, Insertion::current().origin()});
  inline_graph(function.body, inputs, node.outputs);
}

OnnxNode GraphImporter::with_caller_attributes(const OnnxNode& written) const {
  OnnxNode node = written;
  for (OnnxAttribute& attribute : node.attributes) {
    if (attribute.reference.empty()) continue;
    if (caller_.node == nullptr) {
      throw StaticError(text("attribute '{}' is a reference outside a function", attribute.name));
    }
    const std::vector<OnnxAttribute>& defaults = caller_.function->defaults;
    const auto fallback = std::ranges::find(defaults, attribute.reference, &OnnxAttribute::name);
    const OnnxAttribute* given = caller_.node->find(attribute.reference);
    if (given == nullptr && fallback == defaults.end()) continue;
    std::string name = std::move(attribute.name);
    attribute = given != nullptr ? *given : *fallback;
    attribute.name = std::move(name);
    attribute.is_default = false;
  }
  std::erase_if(node.attributes, [](const auto& unbound) { return !unbound.reference.empty(); });
  return node;
}

// A node has one origin however often it is imported; those of a schema's body have the caller's.
const Origin* GraphImporter::origin_of(const OnnxNode& written) {
  if (caller_.node != nullptr && caller_.node->function == nullptr) return caller_.origin;
  const Origin*& origin = origins_[{&written, caller_.origin}];
  if (origin == nullptr) {
    const std::string prefix = caller_.origin ? caller_.origin->name + "/" : "";
    origin = Program::current().new_origin({prefix + written.label(), written.op_type,
                                            written.domain, written.version,
                                            names_of(written.inputs), names_of(written.outputs)});
  } else if (++repeated_nodes_ > kFreeRepeats + kRepeatsPerNode * std::ssize(origins_)) {
    throw StaticError(text("its shapes do not settle within {} imported nodes", repeated_nodes_));
  }
  return origin;
}

void GraphImporter::on_each_leaf(Path& path, FunctionRef<void()> action) {
  if (path.fork) {
    return on_both_sides(path, [&](int side) { on_each_leaf(path.fork->sides[side], action); });
  }
  const Override entered(path_, &path);
  const Insertion insertion(path.block);
  action();
}

void GraphImporter::on_both_sides(Path& path, FunctionRef<void(int)> action) {
  std::optional<std::string> refusals[2];
  for (const int side : {0, 1}) {
    try {
      action(side);
    } catch (const StaticError&) {
      throw;
    } catch (const CompileError& error) {
      refusals[side] = error.what();
    }
  }
  if (refusals[0] && refusals[1]) throw CompileError(*refusals[0]);
  if (refusals[0]) keep_only_side(path, 1, *refusals[0]);
  if (refusals[1]) keep_only_side(path, 0, *refusals[1]);
}

void GraphImporter::keep_only_side(Path& path, int side, const std::string& why_not_other) {
  const std::unique_ptr<Fork> fork = std::move(path.fork);
  const Insertion insertion(path.block, fork->origin);
  require(side == 0 ? fork->condition : logical_not(fork->condition),
          text("its {} branch leads to an error: {}", side == 0 ? "else" : "then", why_not_other));
  Path& kept = fork->sides[side];
  path.block.nodes.insert(path.block.nodes.end(), kept.block.nodes.begin(), kept.block.nodes.end());
  for (auto& [value, operand] : kept.bindings) path.bindings[value] = std::move(operand);
  path.fork = std::move(kept.fork);
  if (!path.fork) return;
  for (Path& inner : path.fork->sides) inner.parent = &path;
}

// Closes the forks that can be closed after node `position`, and returns how many leaves remain.
int GraphImporter::close_forks(Path& path, const OnnxGraph& graph, int position) {
  if (!path.fork) return 1;
  auto& [then_side, else_side] = path.fork->sides;
  int leaves = 0;
  for (Path& side : path.fork->sides) {
    leaves += close_forks(side, graph, position);
    std::erase_if(side.bindings, [&](const auto& binding) {
      return binding.first->graph != &graph || binding.first->last_use <= position;
    });
  }
  if (leaves > 2) return leaves;

  OnnxValues needed;
  for (const auto& [value, operand] : then_side.bindings) {
    if (!can_merge(operand, else_side.bindings.at(value))) return leaves;
    needed.push_back(value);
  }
  std::ranges::sort(needed, {}, &OnnxValue::position);
  Branch branches[2] = {{std::move(then_side.block)}, {std::move(else_side.block)}};
  for (const OnnxValue* value : needed) {
    branches[0].results.push_back(then_side.bindings.at(value));
    branches[1].results.push_back(else_side.bindings.at(value));
  }
  const Insertion insertion(path.block, path.fork->origin);
  const Operands merged = merge(path.fork->condition, branches[0], branches[1]);
  for (size_t k = 0; k < needed.size(); ++k) {
    Value* result = merged[k].tensor.value();
    if (result != nullptr && result->name.empty()) result->name = needed[k]->name;
    path.bindings[needed[k]] = merged[k];
  }
  path.fork.reset();
  return 1;
}

Operand input_operand(const Op& op, int position) {
  const OnnxValues& inputs = op.node().inputs;
  return position < std::ssize(inputs) ? op.importer().operand(inputs[position]) : Operand();
}

void set_operand(Op& op, int position, Operand operand) {
  if (op.has_output(position)) op.importer().bind(op.node().outputs[position], std::move(operand));
}

}  // namespace onnxc::frontend
