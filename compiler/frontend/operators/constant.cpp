#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/kernel_table.h"

namespace onnxc::frontend {
namespace {

Constant contents_of(Op& op, const std::string& name) {
  if (name == "value" || name == "sparse_value") return op.tensor(name);
  const auto shape_of = [&](const auto& values) {
    return name.ends_with('s') ? std::vector<int64_t>{std::ssize(values)} : std::vector<int64_t>();
  };
  if (name.starts_with("value_float")) {
    const std::vector<float> values = op.reals(name);
    return Constant::copy_of(kFloat32, shape_of(values), values.data());
  }
  if (name.starts_with("value_int")) {
    const std::vector<int64_t> values = op.integers(name);
    return Constant::copy_of(kInt64, shape_of(values), values.data());
  }
  const std::vector<std::string> values = op.strings(name);
  return Constant::of_strings(shape_of(values), values);
}

void constant_node(Op& op) {
  const std::vector<OnnxAttribute>& attributes = op.node().attributes;
  if (attributes.size() != 1) refuse("it has {} value attributes, expected 1", attributes.size());
  op.set_output(constant_tensor(contents_of(op, attributes.front().name)));
}

void identity(Op& op) { set_operand(op, 0, input_operand(op, 0)); }

const Family kConstants([](KernelTable& table) {
  table.add("Constant", {1, 9, 11, 12, 13, 19, 21, 23, 24, 25}, constant_node);
  table.add("Identity", {1, 13, 14, 16, 19, 21, 23, 24, 25}, identity);
});

}  // namespace
}  // namespace onnxc::frontend
