#include "compiler/frontend/op.h"

#include <algorithm>

#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/tensor_proto.h"

namespace onnxc::frontend {
namespace {

const OnnxAttribute* read_attribute(const OnnxNode& node, const std::string& name,
                                    std::vector<std::string>& read) {
  read.push_back(name);
  return node.find(name);
}

template <class T>
const T& single(const std::vector<T>& values, const std::string& name) {
  if (values.size() != 1) refuse("attribute '{}' is missing", name);
  return values.front();
}

}  // namespace

Op::Op(const OnnxNode& node, GraphImporter& importer) : node_(node), importer_(importer) {}

const std::string& Op::type() const { return node_.op_type; }
int Op::version() const { return node_.version; }

int Op::input_count() const { return static_cast<int>(node_.inputs.size()); }
bool Op::has_input(int position) const { return static_cast<bool>(input(position)); }
Tensor Op::input(int position) const { return input_operand(*this, position).tensor; }

Tensors Op::inputs() const {
  Tensors tensors;
  for (int k = 0; k < input_count(); ++k) tensors.push_back(input(k));
  return tensors;
}

int Op::output_count() const { return static_cast<int>(node_.outputs.size()); }

bool Op::has_output(int position) const {
  return position < output_count() && node_.outputs[position] != nullptr;
}

void Op::set_output(int position, Tensor tensor) { set_operand(*this, position, {tensor}); }

bool Op::has(const std::string& name) const { return node_.find(name) != nullptr; }

int64_t Op::integer(const std::string& name) { return single(integers(name), name); }
double Op::real(const std::string& name) { return single(reals(name), name); }
std::string Op::string(const std::string& name) { return single(strings(name), name); }

Constant Op::tensor(const std::string& name) {
  const OnnxAttribute* attribute = read_attribute(node_, name, read_attributes_);
  if (attribute == nullptr || !attribute->tensor) refuse("attribute '{}' is missing", name);
  return *attribute->tensor;
}

std::vector<int64_t> Op::integers(const std::string& name) {
  const OnnxAttribute* attribute = read_attribute(node_, name, read_attributes_);
  return attribute ? attribute->integers : std::vector<int64_t>();
}

std::vector<float> Op::reals(const std::string& name) {
  const OnnxAttribute* attribute = read_attribute(node_, name, read_attributes_);
  return attribute ? attribute->reals : std::vector<float>();
}

std::vector<std::string> Op::strings(const std::string& name) {
  const OnnxAttribute* attribute = read_attribute(node_, name, read_attributes_);
  return attribute ? attribute->strings : std::vector<std::string>();
}

Type Op::element_type(const std::string& name) { return to_element_type(integer(name)); }

int64_t Op::integer_or(const std::string& name, int64_t absent) {
  return has(name) ? integer(name) : absent;
}

double Op::real_or(const std::string& name, double absent) {
  return has(name) ? real(name) : absent;
}

void Op::has_no_effect(const std::string& name) { read_attributes_.push_back(name); }

void Op::refuse_unread_attributes() const {
  for (const OnnxAttribute& attribute : node_.attributes) {
    // The first opsets give many operators consumed_inputs, a hint about reusing memory.
    if (attribute.is_default || attribute.graph || attribute.name == "consumed_inputs") continue;
    if (std::ranges::count(read_attributes_, attribute.name) == 0) {
      throw StaticError(text("attribute '{}' is not supported here", attribute.name));
    }
  }
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void require_rank(Tensor tensor, int rank, const std::string& what) {
  if (tensor.rank() != rank) refuse("{} has rank {}, expected {}", what, tensor.rank(), rank);
}

}  // namespace onnxc::frontend
