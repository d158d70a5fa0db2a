#include "compiler/ir/program.h"

#include <algorithm>

#include "compiler/ir/expr_pool.h"
#include "compiler/ir/rewrite.h"

namespace onnxc::ir {
namespace {

thread_local Program* current_program = nullptr;

}  // namespace

Argument* Call::find(std::string_view name) {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  return found == arguments.end() ? nullptr : &*found;
}

const Argument* Call::find(std::string_view name) const {
  return const_cast<Call*>(this)->find(name);
}

std::string Origin::describe() const {
  if (!name.empty()) return text("{} node '{}'", op_type, name);
  const auto output = std::ranges::find_if(outputs, [](const auto& each) { return !each.empty(); });
  if (output == outputs.end()) return op_type + " node";
  return text("{} node with output '{}'", op_type, *output);
}

Program::Program(Options options)
    : options(std::move(options)), exprs_(std::make_unique<ExprPool>()) {
  ensure(current_program == nullptr, "two programs on one thread");
  current_program = this;
}

Program::~Program() { current_program = nullptr; }

Program& Program::current() {
  ensure(current_program != nullptr, "no program on this thread");
  return *current_program;
}

Value* Program::new_value(Type type, Shape shape) {
  Value& value = *values_.emplace_back(std::make_unique<Value>());
  value.id = static_cast<int>(values_.size()) - 1;
  value.type = type;
  value.shape = std::move(shape);
  return &value;
}

Node* Program::new_node(Operation operation) {
  Node& node = *nodes_.emplace_back(std::make_unique<Node>(Node{std::move(operation)}));
  for (Value* result : results_of(node)) result->producer = &node;
  return &node;
}

const Origin* Program::new_origin(Origin origin) {
  return origins_.emplace_back(std::make_unique<Origin>(std::move(origin))).get();
}

}  // namespace onnxc::ir
