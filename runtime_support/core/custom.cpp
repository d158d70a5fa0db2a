#include "onnxc/custom.h"

#include <algorithm>
#include <string>

#include "core/failure.h"
#include "core/shape_text.h"

namespace onnxc {
namespace {

// The fields of an operand in CustomNode::layout, and of a row of CustomNode::attributes.
enum { kType, kRank, kExtents };
enum { kKind, kName, kStart, kCount, kRowSize };

}  // namespace

void CustomCall::run(Context& host, const CustomNode& node, void* stream) {
  if (node.completed_layout != nullptr) std::ranges::copy(node.layout, node.completed_layout);
  try {
    node.function(CustomCall(host, node, stream));
  } catch (...) {
    const Failure failure = Failure::current();
    fail_with(failure.code, "%s: %s", node.where, failure.message);
  }
}

const int64_t* CustomCall::find(Role role, int position) const {
  if (position < 0 || position >= (role == Role::kInput ? input_count() : output_count())) {
    return nullptr;
  }
  const int64_t* operand = node_.layout.begin();
  for (int earlier = position + (role == Role::kInput ? 0 : input_count()); earlier > 0;
       --earlier) {
    operand += kExtents + operand[kRank];
  }
  return operand[kType] != 0 ? operand : nullptr;
}

const int64_t* CustomCall::require(Role role, int position) const {
  const int64_t* operand = find(role, position);
  if (operand == nullptr) {
    fail(role == Role::kInput ? "it has no input {}" : "it has no output {}", {position});
  }
  return operand;
}

std::span<const int64_t> CustomCall::shape_of(Role role, int position) const {
  const int64_t* operand = require(role, position);
  return {operand + kExtents, static_cast<size_t>(operand[kRank])};
}

ElementType CustomCall::input_type(int position) const {
  return static_cast<ElementType>(require(Role::kInput, position)[kType]);
}

std::span<const int64_t> CustomCall::input_shape(int position) const {
  return shape_of(Role::kInput, position);
}

std::span<const int64_t> CustomCall::output_shape(int position) const {
  return shape_of(Role::kOutput, position);
}

void* CustomCall::data_of(Role role, int position, ElementType type) const {
  if (node_.completed_layout != nullptr) fail("a shape function cannot reach elements");
  const auto actual = static_cast<ElementType>(require(role, position)[kType]);
  if (actual != type) {
    fail_with(ONNXC_RUN_FAILED, "%s %d has type %s, but its function expects %s",
              role == Role::kInput ? "input" : "output", position, name_of(actual), name_of(type));
  }
  const CustomNode& n = node_;
  const void* const inputs[kMaxCustomOperands] = {n.input0, n.input1, n.input2, n.input3,
                                                  n.input4, n.input5, n.input6, n.input7};
  void* const outputs[kMaxCustomOperands] = {n.output0, n.output1, n.output2, n.output3,
                                             n.output4, n.output5, n.output6, n.output7};
  return role == Role::kInput ? const_cast<void*>(inputs[position]) : outputs[position];
}

void CustomCall::set_shape(int output, std::span<const int64_t> shape) const {
  if (node_.completed_layout == nullptr) fail("only a shape function can set shapes");
  const std::span<const int64_t> declared = output_shape(output);
  if (!std::ranges::equal(declared, shape, [](int64_t a, int64_t b) { return a < 0 || a == b; })) {
    fail_with(ONNXC_RUN_FAILED, "its shape function gives output %d the shape %s, expected %s",
              output, shape_text(shape.data(), shape.size()).c_str(),
              shape_text(declared.data(), declared.size()).c_str());
  }
  std::ranges::copy(shape, node_.completed_layout + (declared.data() - node_.layout.begin()));
}

// Its data() is null only when the attribute is absent, or the node has no values of that kind.
template <class T>
std::span<const T> CustomCall::attribute(std::string_view name, AttributeKind kind,
                                         const T* values) const {
  for (const int64_t* row = node_.attributes.begin(); row != node_.attributes.end();
       row += kRowSize) {
    if (name != node_.text + row[kName]) continue;
    if (row[kKind] != static_cast<int64_t>(kind)) {
      fail_with(ONNXC_RUN_FAILED, "attribute '%s' is not of the kind that its function expects",
                node_.text + row[kName]);
    }
    return {values + row[kStart], static_cast<size_t>(row[kCount])};
  }
  return {};
}

std::span<const int64_t> CustomCall::integers(std::string_view name) const {
  return attribute(name, AttributeKind::kIntegers, node_.integers.begin());
}

std::span<const float> CustomCall::reals(std::string_view name) const {
  return attribute(name, AttributeKind::kReals, node_.reals.begin());
}

int64_t CustomCall::integer(std::string_view name, int64_t absent) const {
  const std::span<const int64_t> values = integers(name);
  return values.empty() ? absent : values.front();
}

float CustomCall::real(std::string_view name, float absent) const {
  const std::span<const float> values = reals(name);
  return values.empty() ? absent : values.front();
}

std::string_view CustomCall::string(std::string_view name, std::string_view absent) const {
  const std::span<const char> bytes = attribute(name, AttributeKind::kString, node_.text);
  return bytes.data() == nullptr ? absent : std::string_view(bytes.data(), bytes.size());
}

}  // namespace onnxc
