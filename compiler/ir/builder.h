#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/support/error.h"

// Appends nodes to the block of the innermost Insertion, so that lowerings read like formulas.
namespace onnxc::ir {

// Tensors up to this size get their `elements` when they depend only on constants and symbols.
inline constexpr int64_t kMaxSymbolicElements = 64;

class Insertion {
 public:
  // Nested in another Insertion, `origin` defaults to the outer one's.
  explicit Insertion(Block& block, const Origin* origin = nullptr);
  explicit Insertion(const Origin* origin);  // the same block, for another ONNX node
  Insertion(const Insertion&) = delete;
  Insertion& operator=(const Insertion&) = delete;
  ~Insertion();

  static Insertion& current();
  Block& block() const { return *block_; }
  const Origin* origin() const { return origin_; }

 private:
  Block* block_;
  const Origin* origin_;
  Insertion* outer_;
};

Node* append(Operation operation);

// A handle on a Value, which may be null.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Value* value) : value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Value* value() const { return value_; }
  Value* operator->() const { return value_; }

  Type type() const { return value_->type; }
  const Shape& shape() const { return value_->shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  Expr dim(int axis) const;  // counts from the end when negative
  Expr count() const { return product(shape()); }

  // The element at an index that must be in range; select() can guard it.
  Expr operator()(const Index& index) const { return load(value_, index); }
  template <std::convertible_to<Expr>... Positions>
  Expr operator()(Positions... positions) const {
    return load(value_, Index{Expr(positions)...});
  }

 private:
  Value* value_ = nullptr;
};

using Tensors = std::vector<Tensor>;
using Formula = FunctionRef<Expr(const Index&)>;

// The tensor whose element at each index is formula(index), converted to `type`. The formula is
// called once. Building a tensor costs nothing by itself: fusion decides what is stored.
Tensor compute(const Shape& shape, Type type, Formula formula);

Tensor constant_tensor(Constant contents);
Tensor from_elements(const Exprs& elements, Type type);  // 1-D
Tensor full(const Shape& shape, Type type, Expr element);
inline Tensor scalar_tensor(Expr element) { return full({}, element.type(), element); }

// The contents of a tensor that depends only on constants, evaluated now; else null.
const Constant* constant_of(Tensor tensor);

// The elements of a small tensor as host scalars: constants or shape expressions where they are
// known, else symbols read at run time. Refuses a tensor whose length is not a constant.
Exprs read(Tensor tensor);
Expr read_scalar(Tensor tensor);  // requires one element
Expr let(Expr value, std::string label, Interval bounds = {});
Exprs read_integers(Tensor tensor);  // as int64

// Refuses the node now if the condition is provably false, else checks it at run time. Each "{}"
// in the message takes the next integer value. The node's name is added in either case.
void require(Expr condition, const std::string& message, const Exprs& values = {});
// "<what> is 3, expected 4". Returns the simpler of the two.
Expr require_equal(Expr actual, Expr expected, const std::string& what);
// Returns the simpler of each pair of sizes.
Shape require_shape(Tensor tensor, const Shape& expected, const std::string& what);
// Makes any integer expression fit for a Shape: requires it to lie in [0, kMaxSize].
Expr as_size(Expr value, const std::string& what);

// An index taken from data, which may count from the end, as a position in [0, extent). Out of
// range, the run fails. A GPU kernel goes on with position 0 until then, so also require() that
// `extent` is not 0 unless the result is empty.
Expr checked_index(Expr index, Expr extent);

struct Write {
  Index index;
  Expr update;
  Expr condition = boolean(true);
};

// `initial` with one Write for each index within `domain`. On the CPU they happen in row-major
// order; on the GPU in any order, atomically when they combine.
Tensor scatter(Tensor initial, const Shape& domain, FunctionRef<Write(const Index&)> write,
               std::optional<Primitive> combine = std::nullopt);

// Builds a Call. Arguments come in the order of the fields of the kernel's parameter struct.
//
//   CallBuilder call("sort", "top_k", {x.type()});
//   call.scalar("k", k).input("x", x);
//   const Tensor values = call.output("values", x.type(), shape);
//   call.finish();
class CallBuilder {
 public:
  CallBuilder(std::string header, std::string kernel, std::vector<Type> types = {});

  CallBuilder& scalar(std::string name, Expr value);
  CallBuilder& flag(std::string name, bool value) {
    return scalar(std::move(name), boolean(value));
  }
  CallBuilder& list(std::string name, Exprs values);
  CallBuilder& code(std::string name, std::string code);
  CallBuilder& text(std::string name, std::string text);
  CallBuilder& where();  // the field `where`, naming the node for run-time errors

  // A null tensor leaves the field at its default.
  CallBuilder& input(std::string name, Tensor tensor);
  CallBuilder& host_input(std::string name, Tensor tensor);
  // Transposes, slices and broadcasts of the operand then cost no copy.
  CallBuilder& strided(std::string name, Tensor tensor, Contiguous contiguous);
  CallBuilder& host_only(std::string reason);
  void varies_by_call() { call_.varies_by_call = true; }

  Tensor output(std::string name, Type type, Shape shape);
  Tensor output(std::string name, Value* value);  // a sequence, say
  Tensor update(std::string name, Tensor initial);
  Expr scalar_output(std::string name, Expr symbol);

  Node* finish();

 private:
  Argument& add(std::string name, Argument::Kind kind);

  Call call_;
};

}  // namespace onnxc::ir
