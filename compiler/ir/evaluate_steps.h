#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/ir/evaluate_kernels.h"

// The evaluator's machine. An expression becomes a graph of steps, each of which computes its value
// for a whole tile of indices at once, and again only when a loop that it depends on has moved.
namespace onnxc::ir::evaluation {

struct Loop {
  int64_t position = 0;
  uint64_t moved_at = 0;
};

// The indices that are computed together, one in each lane.
struct Tile {
  int64_t capacity = 1;
  int64_t lanes = 1;
};

// A checked index that is out of range. Both sides of a select may be computed, so a fault travels
// with its lane, and counts only if it reaches the result.
struct Fault {
  const std::string* where = nullptr;
  int64_t index = 0;
  int64_t extent = 0;
};

struct Step {
  Type type = kInt64;
  const Tile* tile = nullptr;  // null when the value is the same in every lane
  std::vector<const Loop*> loops;
  std::function<void(Step&)> compute;

  uint64_t computed_at = 0;
  std::vector<std::byte> buffer;
  const void* data = nullptr;  // `buffer`, or that of an operand with the same value
  std::vector<Fault> faults;   // by lane; empty when there are none

  int64_t lanes() const { return tile != nullptr ? tile->lanes : 1; }
  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
  template <class T>
  T* output() {
    return reinterpret_cast<T*>(buffer.data());
  }
  void set_fault(int64_t lane, const Fault& fault);
  void inherit_faults(const Step& operand);
};

struct Term {
  Step* value;
  int64_t factor;
};

// Owns steps and loops, and runs them.
class Machine {
 public:
  Loop* new_loop() { return &loops_.emplace_back(); }
  Tile* new_tile(int64_t capacity) { return &tiles_.emplace_back(Tile{capacity, capacity}); }
  void move(Loop& loop, int64_t position);
  // Brings a step up to date.
  const Step& run(Step* step);

  // A step that depends on whatever its operands do.
  Step* add(Type type, const std::vector<Step*>& operands, std::function<void(Step&)> compute);
  Step* add(Type type, const Tile* tile, std::vector<const Loop*> loops,
            std::function<void(Step&)> compute);

  Step* constant(Scalar value);
  Step* map(Kernel kernel, Type type, Step* a, Step* b);
  Step* cast(Step* operand, Type type);
  Step* apply(Primitive primitive, Step* a, Step* b);
  Step* select(Step* condition, Step* if_true, Step* if_false);
  Step* checked(Step* index, Step* extent, const std::string& where);
  Step* sum(const std::vector<Term>& terms);
  // An offset that is out of range, as it may be where a select guards it, gives zero.
  Step* load(const Constant& tensor, const std::vector<Term>& offset);
  // `operand` with a value in each lane of `tile`.
  Step* spread(Step* operand, const Tile* tile);

 private:
  Step* sum_in_order(const std::vector<Term>& terms);

  std::deque<Loop> loops_;
  std::deque<Tile> tiles_;
  std::deque<Step> steps_;
  uint64_t clock_ = 1;
};

}  // namespace onnxc::ir::evaluation
