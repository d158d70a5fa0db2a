#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/support/error.h"

namespace onnx {
class AttributeProto;
class OpSchema;
}  // namespace onnx

// An ONNX model without protobuf: names are bound to values, and nodes are in dependency order.
namespace onnxc::frontend {

struct KernelRow;
struct OnnxFunction;
struct OnnxGraph;

// A fault that holds whatever the inputs are. Other refusals within a branch of an If only make
// that branch fail when it runs.
class StaticError : public CompileError {
 public:
  using CompileError::CompileError;
};

struct OnnxDim {
  std::optional<int64_t> size;
  std::string name;
};

// A type as the model declares it.
struct OnnxType {
  std::optional<ir::Type> element;  // absent when it is undeclared or onnxc has no such type
  std::optional<std::vector<OnnxDim>> dims;
  std::optional<ir::Type> key;  // of a map, whose values are of type `element`
  bool is_sequence = false;
  bool is_optional = false;
  std::string unsupported;  // what it is, when onnxc has no such type
};

struct OnnxValue {
  std::string name;
  OnnxType type;  // as declared, which for a node's output is only a hint
  std::optional<ir::Constant> initializer;
  const OnnxGraph* graph = nullptr;
  int position = 0;  // in graph->values
  // The position of the last node of `graph` to read it; past them all for a graph output.
  int last_use = -1;
};

using OnnxValues = std::vector<const OnnxValue*>;

struct OnnxAttribute {
  std::string name;
  int kind = 0;           // an AttributeProto.AttributeType
  std::string reference;  // in a function body, the caller's attribute that this stands for
  bool is_default = false;
  // A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> strings;
  std::optional<ir::Constant> tensor;
  std::shared_ptr<OnnxGraph> graph;
  OnnxType type;
  const onnx::AttributeProto* proto = nullptr;
};

struct OnnxNode {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string overload;
  OnnxValues inputs;   // null where omitted
  OnnxValues outputs;  // likewise
  std::vector<OnnxAttribute> attributes;

  // Set by resolve(). With a schema and no row, the schema's function body is expanded.
  int opset = 0;
  int version = 0;
  const onnx::OpSchema* schema = nullptr;
  const KernelRow* row = nullptr;
  const OnnxFunction* function = nullptr;

  const OnnxAttribute* find(std::string_view attribute) const;
  std::string label() const;     // its name, or else its first output's
  std::string describe() const;  // "Conv node 'stem' (ai.onnx opset 17)"
};

struct OnnxGraph {
  std::deque<OnnxValue> values;
  OnnxValues inputs;
  OnnxValues outputs;
  std::vector<OnnxType> output_types;
  std::vector<OnnxNode> nodes;
};

using Opsets = std::map<std::string, int64_t>;

struct OnnxFunction {
  OnnxGraph body;
  Opsets opsets;
  std::vector<OnnxAttribute> defaults;
  std::shared_ptr<const void> source;  // what its attributes' protos point into
};

// Domain, name and overload.
using FunctionName = std::tuple<std::string, std::string, std::string>;

struct OnnxModel {
  OnnxGraph graph;
  Opsets opsets;
  std::map<FunctionName, OnnxFunction> functions;
  std::vector<std::string> files;  // the model, then its external data
  std::shared_ptr<const void> source;
};

std::unique_ptr<OnnxModel> load_model(const std::string& path);

// Says of each node whether a row, a local function or a schema's function body implements it.
// Refuses with a list of every node that none does.
void resolve(OnnxModel& model);
void resolve(OnnxFunction& schema_function);

// The standard domain is "" in a model and "ai.onnx" for people.
std::string display_domain(const std::string& domain);

}  // namespace onnxc::frontend
