#include "compiler/planner/transfers.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/patterns.h"
#include "compiler/planner/gpu_regions.h"

namespace onnxc::planner {
namespace {

using namespace ir;

// A host tensor up to this size reaches a generated kernel as arguments.
constexpr int64_t kMaxArgumentElements = 8;

constexpr const char* kTransferHeader = "transfer";
constexpr const char* kDownload = "download";
constexpr const char* kReadInput = "read_input";

void for_each_call_read(Call& call, Device device, const Reads& reads) {
  for (Argument& argument : call.arguments) {
    const Device where = argument.on_host ? Device::kHost : device;
    if (argument.kind == Argument::Kind::kInput || argument.kind == Argument::Kind::kStrided) {
      reads.operand(argument.value, where);
    }
    if (argument.initial != nullptr) reads.operand(argument.initial, where);
    for (Expr& expr : argument.exprs) {
      reads.expr(expr, argument.kind == Argument::Kind::kEpilogue ? device : Device::kHost);
    }
  }
}

// Downloads with only Lets between them come together, and only the last of them waits.
void share_waits(Block& block) {
  size_t after_last = 0;  // the position after the last download of the run, or 0
  for (size_t k = 0; k < block.nodes.size(); ++k) {
    const Node& node = *block.nodes[k];
    if (!is_copy(node) || node.as<Call>()->kernel != kDownload) {
      if (node.as<Let>() == nullptr) after_last = 0;
    } else if (after_last == 0) {
      after_last = k + 1;
    } else {
      block.nodes[after_last - 1]->as<Call>()->arguments.push_back(
          {.name = "waits", .exprs = {boolean(false)}});
      const auto first = block.nodes.begin();
      std::rotate(first + after_last++, first + k, first + k + 1);
    }
  }
}

class TransferInserter {
 public:
  explicit TransferInserter(Program& program) : program_(program) {}

  void run() {
    rebuild(program_.body, false, [] {});
  }

 private:
  // A block being rebuilt, and the twins on the other device that its nodes so far have made.
  struct Scope {
    Block* block;
    bool keeps_copies_out;  // it is repeated, or the GPU steers it
    std::unordered_map<const Value*, Value*> twins;
  };

  // `finish` runs at the end of the block, to bring its results where they belong.
  void rebuild(Block& block, bool is_loop, FunctionRef<void()> finish) {
    const std::vector<Node*> nodes = std::exchange(block.nodes, {});
    scopes_.push_back({&block, is_loop || is_steered_});
    for (Node* node : nodes) {
      bring_operands(*node);
      const bool was_steered = std::exchange(is_steered_, is_steered_ || is_steered_by_gpu(*node));
      if (If* branch = node->as<If>()) rebuild_branches(*branch);
      if (Loop* loop = node->as<Loop>()) rebuild_body(*loop);
      is_steered_ = was_steered;
      block.nodes.push_back(node);
      for (const Value* result : results_of(*node)) depths_[result] = scopes_.size() - 1;
    }
    finish();
    scopes_.pop_back();
    share_waits(block);
  }

  void bring_operands(Node& node) {
    origin_ = node.origins.empty() ? nullptr : node.origins.front();
    if (Alias* alias = node.as<Alias>(); alias != nullptr && is_steered_) {
      alias->source = on(Device::kGpu, alias->source);
      node.device = alias->output->device = Device::kGpu;
    }
    for_each_read(node, {[&](Value*& value, Device device) { value = on(device, value); },
                         [&](Expr& expr, Device device) { expr = with_loads_on(device, expr); }});
  }

  void rebuild_branches(If& branch) {
    for (const bool side : {true, false}) {
      rebuild(side ? branch.then_block : branch.else_block, false, [&] {
        for (Merged<Expr>& merged : branch.scalars) {
          Expr& scalar = side ? merged.if_true : merged.if_false;
          scalar = with_loads_on(Device::kHost, scalar);
        }
        for (Merged<Value*>& merged : branch.values) {
          Value*& value = side ? merged.if_true : merged.if_false;
          value = on(merged.result->device, value);
        }
      });
    }
  }

  void rebuild_body(Loop& loop) {
    for (const CarriedValue& carried : loop.values) depths_[carried.argument] = scopes_.size();
    rebuild(loop.body, true, [&] {
      for (CarriedScalar& carried : loop.scalars) {
        carried.next = with_loads_on(Device::kHost, carried.next);
      }
      for (CarriedValue& carried : loop.values) {
        carried.next = on(carried.argument->device, carried.next);
      }
    });
  }

  Expr with_loads_on(Device device, Expr root) {
    if (root == Expr() || !root->has_load) return root;
    return rewrite(root, [&](Expr expr) -> Expr {
      if (!expr->has_load) return expr;
      if (expr->kind != Kind::kLoad || is_on(device, *expr->value)) return {};
      const Expr offset = with_loads_on(device, offset_of(expr));
      const std::optional<int64_t> count = product(expr->value->shape).as_integer();
      if (device == Device::kGpu && count > 0 && count <= kMaxArgumentElements &&
          !storage_of(expr->value)->foldable && !is_steered_) {
        const Insertion here(*scopes_.back().block, origin_);
        return pick(read(expr->value), offset);
      }
      return load_flat(on(device, expr->value), offset);
    });
  }

  static bool is_on(Device device, const Value& value) {
    return value.constant.has_value() || value.device == device;
  }

  // `value`, or its twin, which is made now unless an enclosing block has it.
  Value* on(Device device, Value* value) {
    if (value == nullptr || is_on(device, *value)) return value;
    for (const Scope& scope : scopes_) {
      if (const auto found = scope.twins.find(value); found != scope.twins.end()) {
        return found->second;
      }
    }
    // A copy is made once before the loops that do not change the value, not on each trip.
    size_t depth = depths_[value];
    while (depth + 1 < scopes_.size() && !scopes_[depth + 1].keeps_copies_out) ++depth;
    Value* twin = program_.new_value(value->type, value->shape);
    twin->name = value->name;
    twin->is_sequence = value->is_sequence;
    twin->has_rank = value->has_rank;
    twin->device = device;
    Node* node = define_twin(value, twin);
    if (origin_ != nullptr) node->origins = {origin_};
    scopes_[depth].block->nodes.push_back(node);
    scopes_[depth].twins[value] = twin;
    return twin;
  }

  Node* define_twin(Value* value, Value* twin) {
    const Alias* alias = value->producer != nullptr ? value->producer->as<Alias>() : nullptr;
    if (alias != nullptr && (storage_of(value)->producer == nullptr ||
                             storage_of(value)->producer->as<Alias>() != nullptr)) {
      return placed(Alias{twin, on(twin->device, alias->source), alias->offset}, twin->device,
                    "a view of an input or constant that both devices read");
    }
    if (const Compute* compute = compute_of(value);
        compute != nullptr && twin->device == Device::kGpu && !compute->body->has_load) {
      return placed(Compute{twin, compute->variables, compute->body}, Device::kGpu,
                    "a shape value that a kernel reads as a tensor");
    }
    const auto input = std::ranges::find(program_.inputs, value, &Port::value);
    if (input != program_.inputs.end() && !value->is_sequence) {
      const Argument position{.name = "position", .exprs = {input - program_.inputs.begin()}};
      return placed(transfer(kReadInput, position, twin), Device::kGpu,
                    "an input that both devices read");
    }
    const bool up = twin->device == Device::kGpu;
    const Argument from{
        .name = "from", .kind = Argument::Kind::kInput, .value = value, .on_host = up};
    return placed(transfer(up ? "upload" : kDownload, from, twin), Device::kGpu,
                  up ? "copies host data that a kernel reads"
                     : "copies GPU data that a size, a branch or a host node depends on");
  }

  static Call transfer(const std::string& kernel, const Argument& source, Value* twin) {
    const Argument to{.name = "to",
                      .kind = Argument::Kind::kOutput,
                      .value = twin,
                      .on_host = twin->device == Device::kHost};
    if (twin->is_sequence)
      return {kTransferHeader, kernel + "_sequence", {twin->type}, {source, to}};
    const Argument count{.name = "count", .exprs = {product(twin->shape)}};
    return {kTransferHeader, kernel, {twin->type}, {source, to, count}};
  }

  Node* placed(Operation operation, Device device, const char* reason) {
    Node* node = program_.new_node(std::move(operation));
    node->device = device;
    node->placement_reason = reason;
    return node;
  }

  Program& program_;
  std::vector<Scope> scopes_;
  std::unordered_map<const Value*, size_t> depths_;  // of the scope that defines each value
  bool is_steered_ = false;                          // within a region that the GPU steers
  const Origin* origin_ = nullptr;                   // of the node that is being served
};

}  // namespace

bool is_generated_kernel(const Node& node) {
  return node.as<Compute>() != nullptr || node.as<Scatter>() != nullptr;
}

Value* stored_scalar(Expr expr) {
  Value* scalar = Program::current().new_value(expr.type(), {});
  append(Compute{scalar, {}, expr});
  return scalar;
}

Compute copy_in_place_of(const Alias& alias) {
  const Index variables = new_variables(alias.output->shape);
  const Expr position = flatten(without_unit_loops(variables), alias.output->shape);
  return {alias.output, variables, load_flat(alias.source, alias.offset + position)};
}

Expr element_of(const Argument& operand, const Index& index) {
  Expr offset = operand.offset;
  for (size_t k = 0; k < index.size(); ++k) offset = offset + index[k] * operand.exprs[k];
  return load_flat(operand.value, offset);
}

void read_storage(Argument& operand) {
  while (operand.value != storage_of(operand.value)) {
    const Alias& alias = *operand.value->producer->as<Alias>();
    operand.value = alias.source;
    operand.offset = operand.offset + alias.offset;
  }
}

bool is_small(const Value& value) {
  if (value.is_sequence) return false;
  const std::optional<int64_t> count = product(value.shape).as_integer();
  return count && *count <= kMaxSymbolicElements;
}

Value* storage_of(Value* value) {
  while (value->producer != nullptr) {
    const Alias* alias = value->producer->as<Alias>();
    if (alias == nullptr || alias->source->constant) break;
    value = alias->source;
  }
  return value;
}

void for_each_read(Node& node, const Reads& reads) {
  if (Call* call = node.as<Call>()) {
    for_each_call_read(*call, node.device, reads);
  } else if (If* branch = node.as<If>()) {
    reads.expr(branch->condition, node.device);
  } else if (Loop* loop = node.as<Loop>()) {
    reads.expr(loop->trip_limit, Device::kHost);
    for (CarriedScalar& carried : loop->scalars) reads.expr(carried.initial, Device::kHost);
    for (CarriedValue& carried : loop->values) {
      reads.operand(carried.initial, carried.argument->device);
    }
  } else if (Alias* alias = node.as<Alias>()) {
    reads.expr(alias->offset, Device::kHost);
  } else {
    for_each_operand(node, [&](Value*& value) { reads.operand(value, node.device); });
    for_each_expr(node, [&](Expr& expr) { reads.expr(expr, node.device); });
  }
}

void insert_transfers(Program& program) { TransferInserter(program).run(); }

bool is_copy(const Node& node) {
  const Call* call = node.as<Call>();
  return call != nullptr && call->header == kTransferHeader && call->kernel != kReadInput;
}

}  // namespace onnxc::planner
