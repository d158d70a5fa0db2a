#include "compiler/ir/builder.h"

#include <algorithm>

#include "compiler/ir/evaluate.h"
#include "compiler/ir/known_elements.h"
#include "compiler/ir/patterns.h"

namespace onnxc::ir {
namespace {

// Deeper host expressions get a name, which bounds the work on long chains.
constexpr int kMaxHostDepth = 48;
constexpr int64_t kMaxReadElements = 4096;

thread_local Insertion* current_insertion = nullptr;

std::string current_node_name() {
  const Origin* origin = Insertion::current().origin();
  return origin ? origin->describe() : "the graph";
}

// A name may hold "{}", which a message would take for a place holder.
std::string without_place_holders(std::string name) {
  for (size_t at = name.find("{}"); at != std::string::npos; at = name.find("{}", at)) {
    name.insert(at + 1, " ");
  }
  return name;
}

std::string filled_in(std::string message, const Exprs& values) {
  size_t at = 0;
  for (const Expr value : values) {
    at = message.find("{}", at);
    if (at == std::string::npos) break;
    message.replace(at, 2, to_string(value));
  }
  return message;
}

Value* new_tensor(Type type, Shape shape) {
  for (const Expr size : shape) {
    ensure(size && size.type() == kInt64 && is_host_scalar(size), "a size must be a host int64");
    if (size->bounds.high < 0) refuse("the shape {} has a negative size", to_string(shape));
  }
  return Program::current().new_value(type, std::move(shape));
}

// Makes `output` a constant, or else a tensor that kernels can compute from host scalars.
Tensor define_by_elements(Value* output, Exprs elements) {
  for (Expr& element : elements) {
    if (element->depth > kMaxHostDepth) element = let(element, "value", element->bounds);
  }
  const Index variables = new_variables(output->shape);
  const Expr body = elements.empty()
                        ? cast(Expr(0), output->type)
                        : pick(elements, flatten(without_unit_loops(variables), output->shape));
  if (body->has_symbol) {
    output->elements = std::move(elements);
    append(Compute{output, variables, body});
  } else {
    set_constant(*output, evaluate(variables, body));
  }
  return output;
}

}  // namespace

Insertion::Insertion(Block& block, const Origin* origin)
    : block_(&block),
      origin_(origin || !current_insertion ? origin : current_insertion->origin_),
      outer_(std::exchange(current_insertion, this)) {}

Insertion::Insertion(const Origin* origin) : Insertion(current().block(), origin) {}

Insertion::~Insertion() { current_insertion = outer_; }

Insertion& Insertion::current() {
  ensure(current_insertion != nullptr, "no block to insert into");
  return *current_insertion;
}

Node* append(Operation operation) {
  const Insertion& insertion = Insertion::current();
  Node* node = Program::current().new_node(std::move(operation));
  if (insertion.origin()) node->origins.push_back(insertion.origin());
  insertion.block().nodes.push_back(node);
  return node;
}

Expr Tensor::dim(int axis) const {
  if (axis < -rank() || axis >= rank()) refuse("a tensor of rank {} has no axis {}", rank(), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Tensor compute(const Shape& shape, Type type, Formula formula) {
  Value* output = new_tensor(type, shape);
  const Index variables = new_variables(shape);
  const Compute node = {output, variables, cast(formula(without_unit_loops(variables)), type)};
  output->foldable = is_foldable(node);
  if (!output->foldable) {
    if (auto elements = known_elements(node)) return define_by_elements(output, *elements);
  }
  append(node);
  if (output->foldable && *product(shape).as_integer() <= kMaxSymbolicElements) constant_of(output);
  return output;
}

Tensor constant_tensor(Constant contents) {
  Value* value = new_tensor(contents.type, to_exprs(contents.shape));
  set_constant(*value, std::move(contents));
  return value;
}

Tensor from_elements(const Exprs& elements, Type type) {
  Exprs converted;
  for (const Expr element : elements) converted.push_back(cast(element, type));
  return compute({std::ssize(elements)}, type, [&](const Index& index) {
    return converted.empty() ? Expr(0) : pick(converted, index[0]);
  });
}

Tensor full(const Shape& shape, Type type, Expr element) {
  return compute(shape, type, [&](const Index&) { return element; });
}

Expr let(Expr value, std::string label, Interval bounds) {
  if (value.is_constant()) return value;
  const Expr symbol = new_symbol(value.type(), std::move(label), bounds);
  append(Let{symbol, value});
  return symbol;
}

Exprs read(Tensor tensor) {
  const auto count = tensor.count().as_integer();
  if (!count) {
    refuse("the length of '{}' must be fixed, but its shape is {}", tensor->name,
           to_string(tensor.shape()));
  }
  const bool known = constant_of(tensor) || tensor->elements;
  if (!known && *count > kMaxReadElements) {
    refuse("'{}' has {} elements; at most {} can steer an operator", tensor->name, *count,
           kMaxReadElements);
  }
  Exprs elements;
  for (int64_t offset = 0; offset < *count; ++offset) {
    const Expr element = tensor(unflatten(offset, tensor.shape()));
    elements.push_back(known ? element : let(element, tensor->name));
  }
  return elements;
}

Expr read_scalar(Tensor tensor) {
  require(eq(tensor.count(), 1),
          "'" + without_place_holders(tensor->name) + "' has {} elements, expected 1",
          {tensor.count()});
  constant_of(tensor);
  const Expr element = tensor(Index(tensor.rank(), 0));
  return element->has_load ? let(element, tensor->name) : element;
}

Exprs read_integers(Tensor tensor) {
  Exprs elements = read(tensor);
  for (Expr& element : elements) element = cast(element, kInt64);
  return elements;
}

void require(Expr condition, const std::string& message, const Exprs& values) {
  if (proven(condition)) return;
  if (condition.is_constant()) throw CompileError(filled_in(message, values));
  Exprs integers;
  for (const Expr value : values) integers.push_back(cast(value, kInt64));
  append(Check{condition, without_place_holders(current_node_name()) + ": " + message, integers});
}

Expr require_equal(Expr actual, Expr expected, const std::string& what) {
  require(eq(actual, expected), without_place_holders(what) + " is {}, expected {}",
          {actual, expected});
  const auto complexity = [](Expr x) { return x.is_constant() ? -1 : x->depth; };
  return complexity(actual) < complexity(expected) ? actual : expected;
}

Shape require_shape(Tensor tensor, const Shape& expected, const std::string& what) {
  if (tensor.rank() != std::ssize(expected)) {
    refuse("{} has shape {}, expected {}", what, to_string(tensor.shape()), to_string(expected));
  }
  Shape shape = expected;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    shape[axis] =
        require_equal(tensor.dim(axis), expected[axis], text("dimension {} of {}", axis, what));
  }
  return shape;
}

Expr as_size(Expr value, const std::string& what) {
  value = cast(value, kInt64);
  if (!is_host_scalar(value)) value = let(value, what);
  // What is built from sizes alone is bounded by the memory that holds their tensors.
  const bool from_sizes = std::ranges::all_of(
      find_all(value, Kind::kSymbol), [](Expr symbol) { return symbol->bounds.high <= kMaxSize; });
  const bool unbounded = value.is_constant() || !from_sizes;
  require(unbounded ? 0 <= value && value <= kMaxSize : 0 <= value,
          without_place_holders(what) + " is {}, which is not a valid size", {value});
  return unbounded ? let(value, "size", {0, kMaxSize}) : max(value, 0);
}

Expr checked_index(Expr index, Expr extent) { return checked(index, extent, current_node_name()); }

Tensor scatter(Tensor initial, const Shape& domain, FunctionRef<Write(const Index&)> write,
               std::optional<Primitive> combine) {
  const Index variables = new_variables(domain);
  Write each = write(without_unit_loops(variables));
  for (Expr& position : each.index) position = cast(position, kInt64);
  const Scatter node = {.output = new_tensor(initial.type(), initial.shape()),
                        .initial = initial.value(),
                        .variables = variables,
                        .condition = each.condition,
                        .index = each.index,
                        .update = cast(each.update, initial.type()),
                        .combine = combine};
  if (auto elements = known_elements(node)) return define_by_elements(node.output, *elements);
  append(node);
  return node.output;
}

CallBuilder::CallBuilder(std::string header, std::string kernel, std::vector<Type> types)
    : call_{std::move(header), std::move(kernel), std::move(types)} {}

Argument& CallBuilder::add(std::string name, Argument::Kind kind) {
  return call_.arguments.emplace_back(Argument{.name = std::move(name), .kind = kind});
}

CallBuilder& CallBuilder::scalar(std::string name, Expr value) {
  add(std::move(name), Argument::Kind::kScalar).exprs = {value};
  return *this;
}

CallBuilder& CallBuilder::list(std::string name, Exprs values) {
  add(std::move(name), Argument::Kind::kList).exprs = std::move(values);
  return *this;
}

CallBuilder& CallBuilder::code(std::string name, std::string code) {
  add(std::move(name), Argument::Kind::kCode).text = std::move(code);
  return *this;
}

CallBuilder& CallBuilder::text(std::string name, std::string text) {
  add(std::move(name), Argument::Kind::kText).text = std::move(text);
  return *this;
}

CallBuilder& CallBuilder::where() { return text("where", current_node_name()); }

CallBuilder& CallBuilder::input(std::string name, Tensor tensor) {
  if (tensor) add(std::move(name), Argument::Kind::kInput).value = tensor.value();
  return *this;
}

CallBuilder& CallBuilder::host_input(std::string name, Tensor tensor) {
  if (tensor) input(std::move(name), tensor).call_.arguments.back().on_host = true;
  return *this;
}

CallBuilder& CallBuilder::strided(std::string name, Tensor tensor, Contiguous contiguous) {
  if (!tensor) return *this;
  Argument& argument = add(std::move(name), Argument::Kind::kStrided);
  argument.value = tensor.value();
  argument.exprs = dense_strides(tensor.shape());
  argument.offset = 0;
  argument.shape = tensor.shape();
  argument.contiguous = contiguous;
  return *this;
}

CallBuilder& CallBuilder::host_only(std::string reason) {
  call_.host_only_reason = std::move(reason);
  return *this;
}

Tensor CallBuilder::output(std::string name, Type type, Shape shape) {
  return output(std::move(name), new_tensor(type, std::move(shape)));
}

Tensor CallBuilder::output(std::string name, Value* value) {
  return add(std::move(name), Argument::Kind::kOutput).value = value;
}

Tensor CallBuilder::update(std::string name, Tensor initial) {
  Argument& argument = add(std::move(name), Argument::Kind::kUpdate);
  argument.initial = initial.value();
  argument.value = Program::current().new_value(initial.type(), initial.shape());
  argument.value->is_sequence = initial->is_sequence;
  argument.value->has_rank = initial->has_rank;
  return argument.value;
}

Expr CallBuilder::scalar_output(std::string name, Expr symbol) {
  add(std::move(name), Argument::Kind::kScalarOutput).exprs = {symbol};
  return symbol;
}

Node* CallBuilder::finish() { return append(std::move(call_)); }

}  // namespace onnxc::ir
