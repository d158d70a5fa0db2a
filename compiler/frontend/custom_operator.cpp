#include "compiler/frontend/custom_operator.h"

#include <algorithm>

#include "compiler/frontend/graph_importer.h"
#include "onnxc/custom.h"

namespace onnxc::frontend {
namespace {

const CustomOperator* find_option(const OnnxNode& node) {
  for (const CustomOperator& custom : Program::current().options.custom_operators) {
    if (custom.domain == node.domain && custom.op_type == node.op_type) return &custom;
  }
  return nullptr;
}

// A size that the model fixes, or names after one of an input. Else -1.
Expr declared_size(const OnnxDim& dim) {
  if (dim.size) return as_size(*dim.size, "a declared size");
  for (const Port& input : Program::current().inputs) {
    const auto name = std::ranges::find(input.dim_names, dim.name);
    if (dim.name.empty() || name == input.dim_names.end()) continue;
    if (input.present == Expr() && !input.value->is_sequence) {
      return input.value->shape[name - input.dim_names.begin()];
    }
  }
  return -1;
}

class CustomLowering {
 public:
  explicit CustomLowering(Op& op) : op_(op), custom_(*find_option(op.node())) {
    if (std::max(op.input_count(), op.output_count()) > kMaxCustomOperands) {
      refuse("a custom operator has at most {} inputs and as many outputs", kMaxCustomOperands);
    }
    for (const OnnxAttribute& attribute : op.node().attributes) add_attribute(attribute);
    for (int k = 0; k < op.input_count(); ++k) inputs_.push_back(input(k));
    for (int k = 0; k < op.output_count(); ++k) outputs_.push_back(output(k));
  }

  void lower() {
    const auto is_open = [](const Layout& output) {
      return std::ranges::count(output.shape, Expr(-1)) != 0;
    };
    if (std::ranges::any_of(outputs_, is_open)) call_shape_function();
    CallBuilder call = describe(custom_.function);
    if (custom_.on_host) call.host_only("its custom function runs on the host");
    for (int k = 0; k < op_.input_count(); ++k) call.input(text("input{}", k), op_.input(k));
    Tensors results(outputs_.size());
    for (int k = 0; k < op_.output_count(); ++k) {
      const auto& [type, shape] = outputs_[k];
      if (op_.has_output(k)) results[k] = call.output(text("output{}", k), type, shape);
    }
    call.finish();
    for (int k = 0; k < op_.output_count(); ++k) op_.set_output(k, results[k]);
  }

 private:
  struct Layout {
    Type type = {};  // none when the operand is omitted
    Shape shape;
  };

  Layout input(int position) const {
    const Operand operand = input_operand(op_, position);
    if (!operand.tensor) return {};
    if (operand.tensor->is_sequence || operand.present != Expr()) {
      refuse("input {} is a sequence or an optional, but custom operators take tensors", position);
    }
    return {operand.tensor.type(), operand.tensor.shape()};
  }

  // What the model does not declare is as for the first input.
  Layout output(int position) const {
    if (!op_.has_output(position)) return {};
    const OnnxValue& value = *op_.node().outputs[position];
    const OnnxType& declared = value.type;
    if (declared.is_sequence || declared.is_optional || !declared.unsupported.empty()) {
      refuse("output '{}' is not a tensor, as those of custom operators must be", value.name);
    }
    if (!op_.has_input(0) && !(declared.element && declared.dims)) {
      refuse("the model must declare the type and rank of '{}'", value.name);
    }
    const Type type = declared.element ? *declared.element : inputs_[0].type;
    if (!declared.dims) return {type, inputs_[0].shape};
    Shape shape;
    for (const OnnxDim& dim : *declared.dims) shape.push_back(declared_size(dim));
    return {type, shape};
  }

  // Other kinds stay unread, and so are refused by name.
  void add_attribute(const OnnxAttribute& attribute) {
    const auto add_row = [&](AttributeKind kind, int64_t start, int64_t count) {
      attributes_.insert(attributes_.end(),
                         {static_cast<int64_t>(kind), std::ssize(text_), start, count});
      text_ += attribute.name + '\0';
    };
    if (!attribute.integers.empty()) {
      add_row(AttributeKind::kIntegers, std::ssize(integers_), std::ssize(attribute.integers));
      for (const int64_t value : op_.integers(attribute.name)) integers_.emplace_back(value);
    } else if (!attribute.reals.empty()) {
      add_row(AttributeKind::kReals, std::ssize(reals_), std::ssize(attribute.reals));
      for (const float value : op_.reals(attribute.name)) reals_.push_back(cast(value, kFloat32));
    } else if (attribute.strings.size() == 1) {
      const std::string value = op_.string(attribute.name);
      text_ += value;
      add_row(AttributeKind::kString, std::ssize(text_) - std::ssize(value), std::ssize(value));
    } else if (attribute.graph) {
      refuse("attribute '{}' is a graph, which custom operators cannot take", attribute.name);
    } else if (attribute.strings.empty() && !attribute.tensor && !attribute.type.element) {
      op_.has_no_effect(attribute.name);  // an empty list reads as an absent one does
    }
  }

  static void append_layout(Exprs& numbers, const std::vector<Layout>& operands) {
    for (const auto& [type, shape] : operands) {
      numbers.insert(numbers.end(), {static_cast<int64_t>(type), std::ssize(shape)});
      numbers.insert(numbers.end(), shape.begin(), shape.end());
    }
  }

  Exprs layout() const {
    Exprs numbers;
    append_layout(numbers, inputs_);
    append_layout(numbers, outputs_);
    return numbers;
  }

  CallBuilder describe(const std::string& function) const {
    CallBuilder call("custom", "custom");
    call.varies_by_call();
    call.code("function", "::" + function).where();
    call.scalar("input_count", op_.input_count()).scalar("output_count", op_.output_count());
    call.list("layout", layout()).list("attributes", attributes_);
    call.list("integers", integers_).list("reals", reals_).text("text", text_);
    return call;
  }

  void call_shape_function() {
    CallBuilder call = describe(custom_.function + "_shapes");
    call.host_only("a custom shape function runs on the host");
    const Tensor completed = call.output("completed_layout", kInt64, {std::ssize(layout())});
    call.finish();
    Exprs before;
    append_layout(before, inputs_);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      int64_t place = std::ssize(before) + 2;
      append_layout(before, {outputs_[k]});
      for (Expr& size : outputs_[k].shape) {
        if (size == -1) {
          size = as_size(let(completed(place), "size"),
                         text("a size of output {} from {}_shapes", k, custom_.function));
        }
        ++place;
      }
    }
  }

  Op& op_;
  const CustomOperator& custom_;
  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
  Exprs attributes_;
  Exprs integers_;
  Exprs reals_;
  std::string text_;
};

}  // namespace

const KernelRow* custom_row(const OnnxNode& node) {
  static const KernelRow kRow{.lowering = [](Op& op) { CustomLowering(op).lower(); }};
  return find_option(node) != nullptr ? &kRow : nullptr;
}

}  // namespace onnxc::frontend
