#pragma once

#include <string>
#include <vector>

#include "compiler/ir/tensor_ops.h"

namespace onnxc::frontend {

using namespace ir;

struct OnnxNode;
class GraphImporter;

// One ONNX node while it is lowered. Its input count, input types and attribute names and types
// have been checked against its schema. refuse() and require() add the node's name themselves.
class Op {
 public:
  Op(const OnnxNode& node, GraphImporter& importer);

  const std::string& type() const;
  int version() const;  // the schema's since_version
  const Options& options() const { return Program::current().options; }

  int input_count() const;
  bool has_input(int position) const;
  Tensor input(int position) const;  // null when it is omitted
  Tensors inputs() const;

  int output_count() const;
  bool has_output(int position) const;           // whether the model names it
  void set_output(int position, Tensor tensor);  // ignored when it is omitted
  void set_output(Tensor tensor) { set_output(0, tensor); }

  // Attributes, with the schema's defaults. One that the node sets and its lowering never reads
  // is refused by name. Reading an absent one is refused too, except that lists come back empty.
  bool has(const std::string& name) const;
  int64_t integer(const std::string& name);
  double real(const std::string& name);
  std::string string(const std::string& name);
  Constant tensor(const std::string& name);
  std::vector<int64_t> integers(const std::string& name);
  std::vector<float> reals(const std::string& name);
  std::vector<std::string> strings(const std::string& name);
  Type element_type(const std::string& name);  // an integer attribute that names one
  int64_t integer_or(const std::string& name, int64_t absent);
  double real_or(const std::string& name, double absent);
  bool flag(const std::string& name) { return integer_or(name, 0) != 0; }
  // For an attribute that cannot change the result, such as a training hint.
  void has_no_effect(const std::string& name);

  // For control flow and optionals; see graph_importer.h.
  const OnnxNode& node() const { return node_; }
  GraphImporter& importer() const { return importer_; }
  void refuse_unread_attributes() const;

 private:
  const OnnxNode& node_;
  GraphImporter& importer_;
  std::vector<std::string> read_attributes_;
};

// An axis in [-rank, rank) as one in [0, rank); refuses any other.
int normalize_axis(int64_t axis, int rank);
// Refuses a tensor of another rank.
void require_rank(Tensor tensor, int rank, const std::string& what);

}  // namespace onnxc::frontend
