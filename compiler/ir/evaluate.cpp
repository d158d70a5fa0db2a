#include "compiler/ir/evaluate.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "compiler/ir/evaluate_steps.h"
#include "compiler/ir/program.h"
#include "compiler/support/error.h"

namespace onnxc::ir::evaluation {
namespace {

// Enough to hide the cost of starting a step, and few enough for several to stay in the L1 cache.
constexpr int64_t kMaxLanes = 1024;
// With fewer elements than this, lanes are better spent on the reductions within them.
constexpr int64_t kFewElements = 16;

// The loops over some variables. When it is tiled, the last variables and a run of `rows` positions
// of the one before them form the tile. That variable's loop is the outermost, so whatever depends
// only on the tile is computed once for all positions of the other variables.
struct Nest {
  struct Level {
    Loop* loop;
    Step* extent;
  };
  std::vector<Level> levels;  // the variables outside the tile
  Tile* tile = nullptr;
  Loop* first_row = nullptr;
  int64_t rows = 1;
  int64_t total_rows = 1;
  int64_t row_length = 1;
};

bool has_constant_extents(const Index& variables) {
  return std::all_of(variables.begin(), variables.end(),
                     [](Expr variable) { return extent_of(variable).is_constant(); });
}

int64_t constant_extent(Expr variable) { return extent_of(variable).as_integer().value(); }

bool uses_any(Expr expr, const Index& variables) {
  return std::find_first_of(expr->variables.begin(), expr->variables.end(), variables.begin(),
                            variables.end()) != expr->variables.end();
}

// Combines the first `count` lanes into lane 0.
void fold_lanes(Kernel combine, Type type, std::byte* lanes, int64_t count) {
  while (count > 1) {
    const int64_t half = count / 2;
    count -= half;
    combine(lanes, lanes, lanes + count * size_of(type), half);
  }
}

class Evaluator {
 public:
  void fill(const Index& variables, Expr body, int64_t count, std::byte* result) {
    const Nest nest = bind(variables, count >= kFewElements || !body->has_reduce);
    Step* root = machine_.spread(translate(body), nest.tile);
    const int64_t size = size_of(body.type());
    iterate(nest, [&] {
      const Step& values = machine_.run(root);
      refuse_faults(values);
      std::memcpy(result + position_of(nest) * size, values.data, values.lanes() * size);
    });
  }

 private:
  static void refuse_faults(const Step& values) {
    for (const Fault& fault : values.faults) {
      if (fault.where == nullptr) continue;
      refuse("{}: index {} is out of range for a dimension of size {}", *fault.where, fault.index,
             fault.extent);
    }
  }

  // The row-major offset of the current tile, in a nest of constant extents.
  static int64_t position_of(const Nest& nest) {
    int64_t outer = 0;
    for (const auto& [loop, extent] : nest.levels) {
      outer = outer * *extent->as<int64_t>() + loop->position;
    }
    return (outer * nest.total_rows + nest.first_row->position) * nest.row_length;
  }

  Nest bind(const Index& variables, bool tiled) {
    Nest nest{.first_row = machine_.new_loop()};
    const size_t outside =
        tiled && !variables.empty() ? bind_tile(variables, nest) : variables.size();
    for (size_t axis = 0; axis < outside; ++axis) {
      Loop* loop = machine_.new_loop();
      nest.levels.push_back({loop, translate(extent_of(variables[axis]))});
      steps_[variables[axis]] = machine_.add(kInt64, nullptr, {loop}, [loop](Step& self) {
        *self.output<int64_t>() = loop->position;
      });
    }
    return nest;
  }

  // Returns how many variables stay outside the tile.
  size_t bind_tile(const Index& variables, Nest& nest) {
    size_t split = variables.size() - 1;
    while (split > 0 && nest.row_length * constant_extent(variables[split]) <= kMaxLanes) {
      nest.row_length *= constant_extent(variables[split--]);
    }
    nest.total_rows = constant_extent(variables[split]);
    nest.rows = std::min(nest.total_rows, kMaxLanes / nest.row_length);
    nest.tile = machine_.new_tile(nest.rows * nest.row_length);
    int64_t repeats = nest.tile->capacity;
    for (size_t axis = split; axis < variables.size(); ++axis) {
      const int64_t extent = axis == split ? nest.rows : constant_extent(variables[axis]);
      repeats /= extent;
      steps_[variables[axis]] = lane_positions(nest, axis == split, extent, repeats);
    }
    return split;
  }

  Step* lane_positions(const Nest& nest, bool is_row, int64_t extent, int64_t repeats) {
    std::vector<int64_t> pattern(nest.tile->capacity);
    for (int64_t i = 0; i < std::ssize(pattern); ++i) pattern[i] = i / repeats % extent;
    const Loop* first_row = nest.first_row;
    return machine_.add(kInt64, nest.tile, {first_row}, [=](Step& self) {
      const int64_t start = is_row ? first_row->position : 0;
      std::transform(pattern.begin(), pattern.end(), self.output<int64_t>(),
                     [start](int64_t position) { return start + position; });
    });
  }

  void iterate(const Nest& nest, FunctionRef<void()> visit) {
    for (int64_t row = 0; row < nest.total_rows; row += nest.rows) {
      machine_.move(*nest.first_row, row);
      if (nest.tile != nullptr) {
        nest.tile->lanes = std::min(nest.rows, nest.total_rows - row) * nest.row_length;
      }
      iterate_from(0, nest, visit);
    }
  }

  // An extent that differs between lanes runs to the largest.
  void iterate_from(size_t level, const Nest& nest, FunctionRef<void()> visit) {
    if (level == nest.levels.size()) return visit();
    const Step& extents = machine_.run(nest.levels[level].extent);
    const int64_t* first = extents.as<int64_t>();
    const int64_t extent = *std::max_element(first, first + extents.lanes());
    for (int64_t position = 0; position < extent; ++position) {
      machine_.move(*nest.levels[level].loop, position);
      iterate_from(level + 1, nest, visit);
    }
  }

  Step* translate(Expr expr) {
    const auto known = steps_.find(expr);
    if (known != steps_.end()) return known->second;
    Step* step = build(expr);
    return steps_[expr] = step;
  }

  Step* build(Expr expr) {
    const auto operand = [&](size_t position) { return translate(expr->operands[position]); };
    switch (expr->kind) {
      case Kind::kConstant: return machine_.constant(expr->constant);
      case Kind::kLoad: return build_load(expr);
      case Kind::kApply:
        if (is_sum(expr)) return machine_.sum(terms_of(expr));
        return machine_.apply(expr->primitive, operand(0), translate(expr->operands.back()));
      case Kind::kCast: return machine_.cast(operand(0), expr.type());
      case Kind::kBitCast:
        return machine_.map(bit_cast_kernel(expr.type()), expr.type(), operand(0), operand(0));
      case Kind::kSelect: return machine_.select(operand(0), operand(1), operand(2));
      case Kind::kChecked: return machine_.checked(operand(0), operand(1), expr->label);
      case Kind::kReduce: return build_reduction(expr);
      case Kind::kSymbol:
      case Kind::kVariable: break;
    }
    internal_error("cannot evaluate " + to_string(expr));
  }

  static bool is_sum(Expr expr) {
    return expr->kind == Kind::kApply && expr.type() == kInt64 && !expr->is_data &&
           (expr->primitive == Primitive::kAdd || expr->primitive == Primitive::kSub);
  }

  std::vector<Term> terms_of(Expr expr) {
    std::vector<Term> terms;
    add_terms(expr, 1, terms);
    return terms;
  }

  void add_terms(Expr expr, uint64_t factor, std::vector<Term>& terms) {
    if (is_sum(expr)) {
      add_terms(expr->operands[0], factor, terms);
      add_terms(expr->operands[1], expr->primitive == Primitive::kSub ? -factor : factor, terms);
      return;
    }
    if (expr->kind == Kind::kApply && expr->primitive == Primitive::kMul && expr.type() == kInt64) {
      for (const int side : {0, 1}) {
        if (const auto scale = expr->operands[side].as_integer()) {
          return add_terms(expr->operands[1 - side], factor * *scale, terms);
        }
      }
    }
    terms.push_back({machine_.cast(translate(expr), kInt64), static_cast<int64_t>(factor)});
  }

  Step* build_load(Expr load) {
    const Value& tensor = *load->value;
    ensure(tensor.constant.has_value(), "a tensor that is not constant is evaluated");
    std::vector<Term> offset;
    uint64_t stride = 1;
    for (size_t axis = load->operands.size(); axis-- > 0;) {
      add_terms(load->operands[axis], stride, offset);
      if (!load->flat) stride *= tensor.shape[axis].as_integer().value();
    }
    return machine_.load(*tensor.constant, offset);
  }

  Step* build_reduction(Expr reduction) {
    const Index variables(reduction->operands.begin() + 1, reduction->operands.end());
    Step* identity =
        machine_.constant(identity_of(reduction->primitive, reduction.type())->constant);
    const bool is_constant = has_constant_extents(variables);
    if (is_constant && std::any_of(variables.begin(), variables.end(),
                                   [](Expr variable) { return constant_extent(variable) <= 0; })) {
      return identity;
    }
    std::vector<Step*> free_variables;
    bool varies_by_lane = false;
    for (const Expr variable : reduction->variables) {
      free_variables.push_back(translate(variable));
      varies_by_lane |= free_variables.back()->tile != nullptr;
    }

    // Other reductions may use the same variables, so steps that involve them are not shared.
    auto outer_steps = steps_;
    std::erase_if(steps_, [&](const auto& entry) { return uses_any(entry.first, variables); });
    const Nest nest = bind(variables, is_constant && !varies_by_lane);
    Step* term = translate(reduction->operands[0]);
    for (size_t level = 0; level < nest.levels.size(); ++level) {
      Step* extent = nest.levels[level].extent;
      if (extent->tile == nullptr) continue;
      Step* in_range = machine_.apply(Primitive::kLess, translate(variables[level]), extent);
      term = machine_.select(in_range, term, identity);
    }
    steps_ = std::move(outer_steps);

    Step* total = accumulate(reduction->primitive, nest, term, identity, free_variables);
    return machine_.cast(total, reduction.type());
  }

  Step* accumulate(Primitive primitive, const Nest& nest, Step* term, Step* identity,
                   const std::vector<Step*>& free_variables) {
    const bool sums_floats = primitive == Primitive::kAdd && is_float(term->type);
    const Type type = sums_floats ? kFloat64 : wide_type(term->type);
    Step* total = machine_.add(type, free_variables, nullptr);
    const Tile* tile = nest.tile != nullptr ? nest.tile : total->tile;
    term = machine_.spread(machine_.cast(term, type), tile);
    identity = machine_.spread(machine_.cast(identity, type), tile);
    total->compute = [=, this, combine = primitive_kernel(primitive, type)](Step& self) {
      self.buffer = machine_.run(identity).buffer;
      self.data = self.buffer.data();
      iterate(nest, [&] {
        self.inherit_faults(machine_.run(term));
        combine(self.buffer.data(), self.data, term->data, term->lanes());
      });
      if (nest.tile != nullptr) fold_lanes(combine, type, self.buffer.data(), nest.tile->capacity);
    };
    return total;
  }

  Machine machine_;
  std::unordered_map<Expr, Step*> steps_;
};

}  // namespace
}  // namespace onnxc::ir::evaluation

namespace onnxc::ir {

Constant evaluate(const Index& variables, Expr body) {
  std::vector<int64_t> shape;
  for (const Expr variable : variables) shape.push_back(evaluation::constant_extent(variable));
  void* data = nullptr;
  const Constant result = Constant::allocate(body.type(), shape, &data);
  if (result.count() > 0) {
    evaluation::Evaluator().fill(variables, body, result.count(), static_cast<std::byte*>(data));
  }
  // Strings still borrow their bytes from the tensors they were loaded from.
  return body.type() == kString ? Constant::copy_of(kString, shape, data) : result;
}

}  // namespace onnxc::ir
