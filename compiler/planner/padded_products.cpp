#include "compiler/planner/padded_products.h"

#include <algorithm>
#include <map>

#include "compiler/ir/patterns.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/ownership.h"
#include "compiler/planner/transfers.h"

namespace onnxc::planner {
namespace {

using namespace ir;

// Results do not mix along the first five. A window would slide over the padding of any other.
constexpr std::string_view kGrowingSizes[] = {"batch",   "batches", "rows", "columns",
                                              "queries", "keys",    "depth"};

bool is_size(const Argument& argument) {
  return argument.kind == Argument::Kind::kScalar || argument.kind == Argument::Kind::kList;
}

class ProductPadder {
 public:
  explicit ProductPadder(Padding& padding) : padding_(padding), contents_(padding.contents()) {}

  void pad(Call& call) {
    const Expr depth = growing_size(call, "depth");
    const Expr keys = growing_size(call, "keys");
    for (Argument& argument : call.arguments) {
      if (is_size(argument)) {
        argument.exprs = padding_.padded(argument.exprs);
      } else if (argument.kind == Argument::Kind::kStrided) {
        const int summed_axis = argument.name == "a" ? 3 : 2;
        pad_strided(argument, depth ? std::optional(summed_axis) : std::nullopt);
      } else if (argument.kind == Argument::Kind::kInput) {
        pad_dense(argument.value);
      }
    }
    if (!keys) return;
    Value*& count = counts_[{&Insertion::current().block(), keys->id}];
    if (count == nullptr) count = stored_scalar(keys);
    call.arguments.push_back(
        {.name = "valid_keys", .kind = Argument::Kind::kInput, .value = count});
  }

 private:
  Expr growing_size(const Call& call, const char* name) const {
    const Argument* size = call.find(name);
    return size != nullptr && contents_.varies(size->exprs[0]) ? size->exprs[0] : Expr();
  }

  void pad_dense(Value*& tensor) const {
    if (padding_.room_of(tensor) == padding_.padded(tensor->shape)) return;
    Value* copy = Program::current().new_value(tensor->type, tensor->shape);
    append(copy_of(std::exchange(tensor, copy), copy));
  }

  // Along `summed_axis`, the padding must be zeros.
  void pad_strided(Argument& operand, std::optional<int> summed_axis) {
    read_storage(operand);
    const Index variables = new_variables(operand.shape);
    Expr element = element_of(operand, without_unit_loops(variables));
    if (const Compute* view = compute_of(operand.value); view != nullptr && is_view(*view)) {
      if (is_growing_in_place(view->body->value)) element = inlined(element, *view);
    }
    const Expr summed = summed_axis ? variables[*summed_axis] : Expr();
    const Shape shape = operand.shape;
    operand.shape = padding_.padded(shape);
    operand.exprs = dense_strides(operand.shape);
    if (element->kind == Kind::kLoad && read_in_place(operand, element, variables, summed)) return;
    operand.value = Program::current().new_value(element.type(), shape);
    operand.offset = 0;
    append(Compute{operand.value, variables, element});
    if (summed) padding_.fill_with_zeros(operand.value);
  }

  bool read_in_place(Argument& operand, Expr element, const Index& variables, Expr summed) {
    const Index at = position_of(element);
    const Shape room = padding_.room_of(element->value);
    auto affine = as_affine(flatten(at, room), variables);
    if (!affine || !stays_within(room, at) || contents_.any_varies(affine->strides) ||
        !passes::fit_strides(affine->strides, operand) ||
        (summed != Expr() && !has_zeros_beyond(element->value, at, summed))) {
      return false;
    }
    operand.value = element->value;
    operand.offset = affine->base;
    operand.exprs = affine->strides;
    return true;
  }

  // Whether it does once the loops have their padded extents.
  bool stays_within(const Shape& room, const Index& at) const {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (!contents_.any_varies(at[axis]->variables)) continue;
      if (at[axis]->kind != Kind::kVariable ||
          !proven(padding_.padded({extent_of(at[axis])})[0] <= room[axis])) {
        return false;
      }
    }
    return true;
  }

  // The room of a carried tensor starts as zeros.
  static bool is_growing_in_place(const Value* tensor) {
    const Scatter* update = tensor->producer ? tensor->producer->as<Scatter>() : nullptr;
    return update != nullptr &&
           (update->initial->shape != tensor->shape || is_growing_in_place(update->initial));
  }

  bool has_zeros_beyond(Value* tensor, const Index& at, Expr variable) {
    const auto position = std::ranges::find(at, variable);
    if (position == at.end() || tensor->shape[position - at.begin()] != extent_of(variable)) {
      return false;
    }
    if (compute_of(tensor) == nullptr) return is_growing_in_place(tensor);
    padding_.fill_with_zeros(tensor);
    return true;
  }

  Padding& padding_;
  const RegionContents& contents_;
  std::map<std::pair<const Block*, uint32_t>, Value*> counts_;  // by the id of their formula
};

}  // namespace

bool is_growing_product(const Node& node, const RegionContents& contents) {
  const Call* call = node.as<Call>();
  if (call == nullptr || call->header != "products") return false;
  bool grows = false;
  for (const Argument& argument : call->arguments) {
    if (is_size(argument) && contents.any_varies(argument.exprs) &&
        std::ranges::count(kGrowingSizes, argument.name) == 0) {
      return false;
    }
    grows |= contents.any_varies(argument.exprs) ||
             (argument.value != nullptr && contents.any_varies(argument.value->shape));
  }
  return grows;
}

void pad_products(Block& body, Padding& padding) {
  ProductPadder padder(padding);
  replace_nodes(body, [&](Node& node) {
    if (is_growing_product(node, padding.contents())) padder.pad(*node.as<Call>());
    return false;
  });
}

}  // namespace onnxc::planner
