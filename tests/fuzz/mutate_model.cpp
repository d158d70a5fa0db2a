// Most changes to a model's bytes only break its encoding. These change what it says.

#include <onnx/onnx_pb.h>

#include <cmath>
#include <cstring>
#include <random>

#include "compiler/frontend/schemas.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(onnx::ModelProto& model) {
    if (auto* opset = any_of(model.mutable_opset_import()); opset && below(12) == 0) {
      opset->set_version(below(29));
    } else {
      mutate(*model.mutable_graph());
    }
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  int64_t integer() {
    static constexpr int64_t kExtremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 1LL << 32,
                                            1LL << 47, 1LL << 62, 65,        1000,      100'000};
    return below(4) == 0 ? kExtremes[below(std::size(kExtremes))] : below(10) - 3;
  }

  float real() {
    static constexpr float kReals[] = {0, -1, 1, 0.5F, 3, 1e-30F, 1e30F, INFINITY, NAN};
    return kReals[below(std::size(kReals))];
  }

  template <class List>
  typename List::value_type* any_of(List* list) {
    return list->empty() ? nullptr : list->Mutable(below(list->size()));
  }

  // Drops, adds or replaces an item.
  template <class List>
  void edit(List* list, typename List::value_type item) {
    const int choice = list->empty() ? 0 : below(5);
    if (choice == 1) return list->RemoveLast();
    *(choice == 0 ? list->Add() : any_of(list)) = std::move(item);
  }

  void mutate(onnx::GraphProto& graph) {
    const int choice = below(8);
    if (auto* node = any_of(graph.mutable_node()); node && choice < 4) {
      mutate(*node, graph);
    } else if (auto* tensor = any_of(graph.mutable_initializer()); tensor && choice < 6) {
      mutate(*tensor);
    } else if (auto* input = any_of(graph.mutable_input()); input && choice != 4) {
      mutate(*input->mutable_type()->mutable_tensor_type());
    } else if (input) {
      make_constant(*input, *graph.add_initializer());
      input->set_name(input->name() + "'");
    }
    // A declared type would refuse most changes after the import, and so spare the passes.
    for (auto& output : *graph.mutable_output()) output.clear_type();
  }

  void make_constant(const onnx::ValueInfoProto& input, onnx::TensorProto& tensor) {
    const auto& type = input.type().tensor_type();
    tensor.set_name(input.name());
    tensor.set_data_type(type.elem_type());
    int64_t count = 1;
    for (const auto& dim : type.shape().dim()) {
      tensor.add_dims(dim.dim_value() < 0 || dim.dim_value() > 256 / count ? 1 : dim.dim_value());
      count *= std::max<int64_t>(*tensor.dims().rbegin(), 1);
    }
    for (int64_t k = 0; k < count; ++k) {
      if (type.elem_type() == onnx::TensorProto::INT64) tensor.add_int64_data(integer());
      if (type.elem_type() == onnx::TensorProto::FLOAT) tensor.add_float_data(real());
      tensor.add_int32_data(below(3));
    }
  }

  void mutate(onnx::TypeProto::Tensor& type) {
    if (below(5) == 0) return type.set_elem_type(below(27));
    onnx::TensorShapeProto::Dimension dim;
    below(3) == 0 ? dim.set_dim_param(below(2) == 0 ? "n" : "m") : dim.set_dim_value(integer());
    edit(type.mutable_shape()->mutable_dim(), dim);
  }

  void mutate(onnx::TensorProto& tensor) {
    const int words = static_cast<int>(tensor.raw_data().size() / sizeof(int64_t));
    if (below(4) == 0) {
      edit(tensor.mutable_dims(), below(2));
    } else if (words > 0) {
      const int64_t word = integer();
      std::memcpy(tensor.mutable_raw_data()->data() + sizeof word * below(words), &word,
                  sizeof word);
    } else if (auto* element = any_of(tensor.mutable_int64_data())) {
      *element = integer();
    }
  }

  void mutate(onnx::NodeProto& node, onnx::GraphProto& graph) {
    static const auto schemas = onnxc::frontend::all_schemas();
    const int choice = below(12);
    if (auto* attribute = any_of(node.mutable_attribute()); attribute && choice < 6) {
      choice == 0 ? node.mutable_attribute()->RemoveLast() : mutate(*attribute);
    } else if (choice < 8) {
      node.set_op_type(schemas[below(static_cast<int>(schemas.size()))].name);
    } else if (choice < 11) {
      const std::string* name = any_of(any_of(graph.mutable_node())->mutable_input());
      edit(node.mutable_input(), name && below(4) != 0 ? *name : "");
    } else {
      edit(node.mutable_output(), below(2) == 0 ? "" : "added");
    }
  }

  void mutate(onnx::AttributeProto& attribute) {
    using Proto = onnx::AttributeProto;
    switch (attribute.type()) {
      case Proto::INT: return attribute.set_i(integer());
      case Proto::INTS: return edit(attribute.mutable_ints(), integer());
      case Proto::FLOAT: return attribute.set_f(real());
      case Proto::FLOATS: return edit(attribute.mutable_floats(), real());
      case Proto::STRINGS: return edit(attribute.mutable_strings(), "");
      case Proto::TENSOR: return mutate(*attribute.mutable_t());
      case Proto::GRAPH: return mutate(*attribute.mutable_g());
      default: break;
    }
    std::string& text = *attribute.mutable_s();
    const size_t length = text.size();
    text.resize(length + 8);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), length, text.size()));
  }

  std::mt19937 random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    Mutator mutator(seed);
    for (unsigned count = 0; count <= seed % 3; ++count) mutator.mutate(model);
    if (model.SerializeToArray(data, static_cast<int>(max_size))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
