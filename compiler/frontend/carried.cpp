#include "compiler/frontend/carried.h"

#include <algorithm>
#include <utility>

#include "compiler/frontend/merge.h"
#include "compiler/frontend/schemas.h"
#include "compiler/ir/rewrite.h"

namespace onnxc::frontend {

using namespace ir;

namespace {

Tensor new_value_like(Tensor like, const std::optional<Shape>& shape) {
  if (like->is_sequence) return new_sequence(like.type(), shape);
  return Program::current().new_value(like.type(), *shape);
}

}  // namespace

bool is_invariant(Expr expr, Expr loop_index) {
  bool invariant = true;
  walk(expr, [&](Expr part) {
    if (part->kind == Kind::kSymbol && part->id >= loop_index->id) invariant = false;
    return invariant;
  });
  return invariant;
}

Shape invariant_sizes(Shape sizes, Expr loop_index) {
  for (Expr& size : sizes) {
    if (exists(size) && !is_invariant(size, loop_index)) size = {};
  }
  return sizes;
}

Carried::Carried(Operand initial)
    : initial_(std::move(initial)),
      as_scalars_(travels_as_scalars(initial_.tensor)),
      sizes_(element_shape(initial_.tensor)),
      growth_(initial_.tensor.rank()) {}

Operand Carried::enter(Expr loop_index) {
  if (passage_ == Passage::kUnchanged) return argument_ = initial_;
  const Tensor like = initial_.tensor;
  argument_ = {.present = presence_varies_ ? new_symbol(kBool, "present") : initial_.present,
               .length = length_varies_ ? new_size("length") : initial_.length};
  element_symbols_.clear();
  if (as_scalars_) {
    for (size_t k = 0; k < like->elements->size(); ++k) {
      element_symbols_.push_back(new_symbol(like.type(), "carried"));
    }
    argument_.tensor = tensor_of_scalars(element_symbols_, like);
    return argument_;
  }
  std::optional<Shape> shape = sizes_;
  for (int axis = 0; !like->is_sequence && axis < like.rank(); ++axis) {
    if (exists((*sizes_)[axis])) continue;
    (*shape)[axis] =
        exists(growth_[axis]) ? like.dim(axis) + loop_index * growth_[axis] : new_size("size");
  }
  argument_.tensor = new_value_like(like, shape);
  return argument_;
}

bool Carried::adapt_to(const Operand& next, Expr loop_index) {
  const Tensor initial = initial_.tensor;
  if (next.tensor.type() != initial.type() || next.tensor->is_sequence != initial->is_sequence) {
    refuse("a carried value starts as {}, but the body makes it {}", onnx_type_name(initial_),
           onnx_type_name(next));
  }
  if (adapt_passage(next)) return true;
  if (passage_ == Passage::kUnchanged) return false;
  const bool presence_changed = adapt_presence(next);
  if (is_absent(next)) return presence_changed;
  return (initial->is_sequence ? adapt_sequence(next, loop_index)
                               : adapt_tensor(next, loop_index)) ||
         presence_changed;
}

// Exporters pass weights and sizes through the body. Those need no carrying, and stay constants.
bool Carried::adapt_passage(const Operand& next) {
  const bool unchanged =
      next.tensor.value() == argument_.tensor.value() && next.present == argument_.present;
  if (passage_ == Passage::kChanged) return false;
  const Passage before =
      std::exchange(passage_, unchanged ? Passage::kUnchanged : Passage::kChanged);
  return unchanged != (before == Passage::kUnchanged);
}

bool Carried::adapt_presence(const Operand& next) {
  if (presence_varies_ || is_present(next) == is_present(argument_)) return false;
  return presence_varies_ = true;
}

bool Carried::adapt_sequence(const Operand& next, Expr loop_index) {
  bool changed = false;
  if (has_no_elements(argument_) && !has_no_elements(next)) {
    sizes_ = element_shape(next.tensor);
    if (sizes_) sizes_ = invariant_sizes(*sizes_, loop_index);
  } else if (sizes_ && !has_no_elements(next)) {
    const bool same_rank = next.tensor->has_rank && next.tensor.rank() == std::ssize(*sizes_);
    changed = !same_rank || forget_sizes_unlike(next.tensor.shape());
    if (!same_rank) sizes_.reset();
  }
  if (!exists(argument_.length) || next.length == argument_.length) return changed;
  if (length_varies_ && exists(next.length)) return changed;
  length_varies_ = exists(next.length);
  if (!length_varies_) initial_.length = {};
  return true;
}

bool Carried::adapt_tensor(const Operand& next, Expr loop_index) {
  if (next.tensor.rank() != initial_.tensor.rank()) {
    if (!is_absent(initial_) || std::exchange(took_rank_of_next_, true)) {
      refuse("a carried value has rank {} after the first trip, but the next gives it rank {}",
             initial_.tensor.rank(), next.tensor.rank());
    }
    initial_ = absent_like(next.tensor);
    sizes_ = initial_.tensor.shape();
    growth_ = Exprs(sizes_->size());
    as_scalars_ = false;
    return true;
  }
  const bool growth_changed = adapt_growth(next.tensor.shape(), loop_index);
  const bool sizes_changed = forget_sizes_unlike(next.tensor.shape()) || growth_changed;
  if (!as_scalars_ || (!sizes_changed && travels_as_scalars(next.tensor))) return sizes_changed;
  as_scalars_ = false;
  return true;
}

bool Carried::adapt_growth(const Shape& next, Expr loop_index) {
  bool changed = false;
  for (int axis = 0; axis < std::ssize(next); ++axis) {
    const Expr added = next[axis] - argument_.tensor.dim(axis);
    if (exists((*sizes_)[axis])) {
      const bool grows = added->bounds.low >= 0 && added->bounds.high > 0;
      if (grows && is_invariant(added, loop_index)) growth_[axis] = added;
    } else if (exists(growth_[axis]) && growth_[axis] != added) {
      growth_[axis] = {};
      changed = true;
    }
  }
  return changed;
}

bool Carried::forget_sizes_unlike(const Shape& next) {
  bool changed = false;
  for (size_t axis = 0; axis < next.size(); ++axis) {
    Expr& size = (*sizes_)[axis];
    if (!exists(size) || size == next[axis]) continue;
    size = {};
    changed = true;
  }
  return changed;
}

std::vector<bool> Carried::sizes_settle(const Operand& next, Expr loop_index) const {
  if (passage_ == Passage::kUnchanged || next.tensor->is_sequence || is_absent(next)) return {};
  std::vector<bool> settle;
  for (int axis = 0; axis < next.tensor.rank(); ++axis) {
    if (exists((*sizes_)[axis]) || exists(growth_[axis])) continue;
    const Expr own = argument_.tensor.dim(axis);
    const Expr size = next.tensor.dim(axis);
    settle.push_back(
        substitute(size, {own}, {size}) == size &&
        is_invariant(substitute(size, {own}, {initial_.tensor.dim(axis)}), loop_index));
  }
  return settle;
}

void Carried::connect(Loop& loop, const Operand& next, Expr trips) {
  if (passage_ == Passage::kUnchanged) return;
  if (presence_varies_) {
    loop.scalars.push_back({argument_.present, is_present(initial_), is_present(next)});
  }
  // An absent optional may hold anything, so it keeps what it held.
  const Operand& contents = is_absent(next) ? argument_ : next;
  if (length_varies_) loop.scalars.push_back({argument_.length, initial_.length, contents.length});
  const Tensor argument = argument_.tensor;
  for (size_t k = 0; k < element_symbols_.size(); ++k) {
    loop.scalars.push_back(
        {element_symbols_[k], (*initial_.tensor->elements)[k], (*contents.tensor->elements)[k]});
  }
  if (as_scalars_) return;
  result_ = new_value_like(argument, element_shape(argument));
  for (int axis = 0; !argument->is_sequence && axis < argument.rank(); ++axis) {
    if (exists((*sizes_)[axis])) continue;
    const Expr first = initial_.tensor.dim(axis);
    if (!exists(growth_[axis])) {
      loop.scalars.push_back({argument.dim(axis), first, contents.tensor.dim(axis)});
      continue;
    }
    result_->shape[axis] = first + trips * growth_[axis];
    if (std::ranges::count(loop.scalars, trips, &CarriedScalar::symbol) == 0) {
      loop.scalars.push_back({trips, 0, trips + 1});
    }
  }
  loop.values.push_back(
      {result_.value(), argument.value(), initial_.tensor.value(), contents.tensor.value()});
}

Operand Carried::leave(const Operand& next) const {
  if (passage_ == Passage::kUnchanged) return initial_;
  Operand result = argument_;
  result.tensor = as_scalars_ ? tensor_of_scalars(element_symbols_, initial_.tensor) : result_;
  // The output has the type that the body gives it.
  if (!exists(next.present)) {
    require(is_present(result), "it makes no trip, and a carried optional has no value");
    result.present = {};
  } else {
    result.present = is_present(result);
  }
  return result;
}

}  // namespace onnxc::frontend
