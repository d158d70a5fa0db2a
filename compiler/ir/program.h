#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/ir/expr.h"
#include "compiler/options.h"

namespace onnxc::ir {

struct Node;
class ExprPool;

enum class Device : uint8_t { kHost, kGpu };

// A dense row-major tensor, or a sequence of them. Assigned once.
class Value {
 public:
  int id = 0;
  std::string name;  // from the model, if it has one there
  Type type = kFloat32;
  Shape shape;  // for a sequence, of its elements: a null Expr where they may differ
  bool is_sequence = false;
  bool has_rank = true;  // false only for a sequence whose elements' rank is unknown

  Node* producer = nullptr;  // null for inputs, constants and loop arguments
  std::optional<Constant> constant;
  std::optional<Exprs> elements;  // of a small tensor, when all are expressions of symbols
  bool foldable = false;          // a constant, or computed from constants alone
  Device device = Device::kHost;  // set by placement; constants are readable on either
};

struct Block {
  std::vector<Node*> nodes;
};

// output[variables] = body
struct Compute {
  Value* output;
  Index variables;
  Expr body;
};

// output = initial; then for each value of `variables` where `condition` holds,
// output[index] = combine(output[index], update), or = update without `combine`.
struct Scatter {
  Value* output;
  Value* initial;
  Index variables;
  Expr condition;
  Index index;
  Expr update;
  std::optional<Primitive> combine;
};

// The same elements as source.data[offset...], under another shape. Runs no code.
struct Alias {
  Value* output;
  Value* source;
  Expr offset;
};

// Defines a symbol on the host. `value` may load tensor elements.
struct Let {
  Expr symbol;
  Expr value;
};

// Fails the run unless `condition` holds. Each "{}" in `message` takes the next value.
struct Check {
  Expr condition;
  std::string message;
  Exprs values;
};

// Which axes of a strided operand a kernel needs to be contiguous.
enum class Contiguous : uint8_t { kNone, kLastAxis, kEitherOfLastTwo };

// One designated initializer of a kernel's parameter struct.
struct Argument {
  enum class Kind : uint8_t {
    kScalar,        // exprs[0]
    kList,          // {exprs...}
    kCode,          // `text` as it is: an enumerator, say; never a model's text
    kText,          // `text` as a string literal
    kInput,         // const T*, or const Sequence*
    kStrided,       // Strided<T, rank>{value.data + offset, {exprs...}}, of shape `shape`
    kOutput,        // T*, or an empty Sequence*
    kUpdate,        // T* or Sequence*: `value` starts as `initial`, in place at its last use
    kScalarOutput,  // a pointer to the host variable that the symbol exprs[0] stands for
    kEpilogue,      // `exprs` are {row, column, body}: value[row, column] = body, tile by tile
  };
  std::string name;
  Kind kind = Kind::kScalar;
  Exprs exprs;
  std::string text;
  Value* value = nullptr;
  Value* initial = nullptr;
  Expr offset;
  Shape shape;
  Contiguous contiguous = Contiguous::kNone;
  bool on_host = false;  // stays in host memory when the kernel runs on the GPU
};

// Runs `onnxc::cpu::kernel<types...>(host, {arguments...})` from "onnxc/cpu/<header>.h", or its
// twin in onnxc::cuda and "onnxc/cuda/<header>.cuh", which takes `device`.
struct Call {
  std::string header;
  std::string kernel;
  std::vector<Type> types;
  std::vector<Argument> arguments;
  std::string host_only_reason;  // empty when the kernel has a CUDA twin
  bool varies_by_call = false;   // may give another result for the same arguments
  Node* loop = nullptr;          // in no block: the Loop or If that the kernel is generated from

  Argument* find(std::string_view name);
  const Argument* find(std::string_view name) const;
};

// A region's results are values and host scalars. The scalars carry whatever sizes and shape
// values differ between branches or trips, and the values' shapes are written in terms of them.
template <class T>
struct Merged {
  T result;
  T if_true;
  T if_false;
};

struct If {
  Expr condition;
  Block then_block;
  Block else_block;
  std::vector<Merged<Expr>> scalars;
  std::vector<Merged<Value*>> values;  // a side is null when nothing will read it
};

struct CarriedScalar {
  Expr symbol;  // the current value in the body, and the final one after the loop
  Expr initial;
  Expr next;
};

struct CarriedValue {
  Value* result;
  Value* argument;  // the current value in the body
  Value* initial;
  Value* next;
};

// for (index = 0; index < trip_limit && condition; ++index) body
struct Loop {
  Expr index;
  Expr trip_limit;
  Expr condition;  // of the carried scalars
  Block body;
  std::vector<CarriedScalar> scalars;
  std::vector<CarriedValue> values;
};

// An ONNX node, as reports and errors name it.
struct Origin {
  std::string name;
  std::string op_type;
  std::string domain;
  int version = 0;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

  std::string describe() const;  // "Conv node 'stem'"
};

using Operation = std::variant<Compute, Scatter, Alias, Let, Check, Call, If, Loop>;

struct Node {
  Operation operation;
  std::vector<const Origin*> origins;  // its own first, then those fused into it
  Device device = Device::kHost;
  std::string placement_reason;
  bool is_alongside = false;  // a GPU kernel that may run at the same time as the node before it

  template <class T>
  T* as() {
    return std::get_if<T>(&operation);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
};

// A graph input or output. The open dimensions of an input are symbols, labelled with their ONNX
// names; inputs that share a symbol must agree.
struct Port {
  std::string name;
  Value* value = nullptr;
  Expr present;                        // null unless it may be absent; for an input, a bool symbol
  bool has_default = false;            // an input that is also an initializer
  std::optional<Constant> map_keys;    // a sequence of maps: value[n, k] belongs to key k of map n
  std::vector<std::string> dim_names;  // as the model declares them; empty where it does not
};

// Owns everything in one compilation. A thread works on one Program at a time.
class Program {
 public:
  explicit Program(Options options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  static Program& current();

  Value* new_value(Type type, Shape shape);
  Node* new_node(Operation operation);  // also makes it the producer of its results
  const Origin* new_origin(Origin origin);
  const std::vector<std::unique_ptr<Origin>>& origins() const { return origins_; }
  const std::vector<std::unique_ptr<Value>>& values() const { return values_; }
  ExprPool& exprs() { return *exprs_; }

  Options options;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Block body;
  // Products of 16-bit factors, and the type that a target may store their tensors in.
  std::unordered_map<const Origin*, Type> half_products;

 private:
  std::unique_ptr<ExprPool> exprs_;
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Origin>> origins_;
};

}  // namespace onnxc::ir
