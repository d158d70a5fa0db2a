#include "compiler/ir/evaluate_steps.h"

#include <algorithm>
#include <cstring>

namespace onnxc::ir::evaluation {
namespace {

template <size_t kBytes>
struct Opaque {
  std::byte bytes[kBytes];
};

// Steps that only move elements need to know only their size.
template <class Visit>
void with_opaque_element(Type type, Visit visit) {
  switch (size_of(type)) {
    case 1: return visit(Opaque<1>{});
    case 2: return visit(Opaque<2>{});
    case 4: return visit(Opaque<4>{});
    case 8: return visit(Opaque<8>{});
    default: return visit(Opaque<sizeof(String)>{});
  }
}

const Tile* tile_of(const std::vector<Step*>& steps) {
  for (const Step* step : steps) {
    if (step->tile != nullptr) return step->tile;
  }
  return nullptr;
}

void blend(Step& result, const bool* condition, const Step& if_true, const Step& if_false) {
  const int64_t lanes = result.lanes();
  with_opaque_element(result.type, [&]<class T>(T) {
    const T* sides[] = {if_false.as<T>(), if_true.as<T>()};
    T* y = result.output<T>();
    for (int64_t i = 0; i < lanes; ++i) y[i] = sides[condition[i]][i];
  });
  if (if_true.faults.empty() && if_false.faults.empty()) return;
  for (int64_t i = 0; i < lanes; ++i) {
    const Step& chosen = condition[i] ? if_true : if_false;
    if (!chosen.faults.empty()) result.set_fault(i, chosen.faults[i]);
  }
}

}  // namespace

void Step::set_fault(int64_t lane, const Fault& fault) {
  if (fault.where == nullptr) return;
  faults.resize(lanes());
  if (faults[lane].where == nullptr) faults[lane] = fault;
}

void Step::inherit_faults(const Step& operand) {
  if (operand.faults.empty()) return;
  for (int64_t i = 0; i < std::max(lanes(), operand.lanes()); ++i) {
    set_fault(tile != nullptr ? i : 0, operand.faults[operand.tile != nullptr ? i : 0]);
  }
}

void Machine::move(Loop& loop, int64_t position) {
  if (loop.position != position) loop = {position, ++clock_};
}

const Step& Machine::run(Step* step) {
  const auto has_moved = [&](const Loop* loop) { return loop->moved_at > step->computed_at; };
  if (step->computed_at == 0 || std::any_of(step->loops.begin(), step->loops.end(), has_moved)) {
    step->data = step->buffer.data();
    step->faults.clear();
    step->compute(*step);
    step->computed_at = clock_;
  }
  return *step;
}

Step* Machine::add(Type type, const std::vector<Step*>& operands,
                   std::function<void(Step&)> compute) {
  std::vector<const Loop*> loops;
  for (const Step* operand : operands) {
    for (const Loop* loop : operand->loops) {
      if (std::find(loops.begin(), loops.end(), loop) == loops.end()) loops.push_back(loop);
    }
  }
  return add(type, tile_of(operands), std::move(loops), std::move(compute));
}

Step* Machine::add(Type type, const Tile* tile, std::vector<const Loop*> loops,
                   std::function<void(Step&)> compute) {
  Step& step = steps_.emplace_back(Step{type, tile, std::move(loops), std::move(compute)});
  step.buffer.resize((tile != nullptr ? tile->capacity : 1) * size_of(type));
  return &step;
}

Step* Machine::constant(Scalar value) {
  return add(value.type, {}, [value](Step& self) { store(value, self.buffer.data()); });
}

Step* Machine::spread(Step* operand, const Tile* tile) {
  if (operand->tile == tile) return operand;
  // It fills every lane there may be, since it is not computed again when their number changes.
  return add(operand->type, tile, operand->loops, [this, operand](Step& self) {
    run(operand);
    with_opaque_element(self.type, [&]<class T>(T) {
      std::fill_n(self.output<T>(), self.tile->capacity, T{*operand->as<T>()});
    });
    if (!operand->faults.empty()) self.faults.assign(self.tile->capacity, operand->faults[0]);
  });
}

Step* Machine::map(Kernel kernel, Type type, Step* a, Step* b) {
  const Tile* tile = tile_of({a, b});
  a = spread(a, tile);
  b = spread(b, tile);
  return add(type, {a, b}, [this, kernel, a, b](Step& self) {
    self.inherit_faults(run(a));
    self.inherit_faults(run(b));
    kernel(self.buffer.data(), a->data, b->data, self.lanes());
  });
}

Step* Machine::cast(Step* operand, Type type) {
  for (const Type next : {wide_type(operand->type), type}) {
    if (operand->type == type || operand->type == next) continue;
    operand = map(cast_kernel(operand->type, next), next, operand, operand);
  }
  return operand;
}

Step* Machine::apply(Primitive primitive, Step* a, Step* b) {
  const Type wide = wide_type(a->type);
  const Kernel kernel = primitive_kernel(primitive, wide);
  Step* first = cast(a, wide);
  Step* second = b == a ? first : cast(b, wide);
  if (is_comparison(primitive)) return map(kernel, kBool, first, second);
  return cast(map(kernel, wide, first, second), a->type);
}

Step* Machine::select(Step* condition, Step* if_true, Step* if_false) {
  const Tile* tile = tile_of({condition, if_true, if_false});
  if_true = spread(if_true, tile);
  if_false = spread(if_false, tile);
  return add(if_true->type, {condition, if_true, if_false}, [=, this](Step& self) {
    self.inherit_faults(run(condition));
    const bool* holds = condition->as<bool>();
    if (std::memchr(holds, !holds[0], condition->lanes()) != nullptr) {
      blend(self, holds, run(if_true), run(if_false));
      return;
    }
    const Step& chosen = run(holds[0] ? if_true : if_false);
    self.data = chosen.data;
    self.inherit_faults(chosen);
  });
}

Step* Machine::checked(Step* index, Step* extent, const std::string& where) {
  const Tile* tile = tile_of({index, extent});
  index = spread(cast(index, kInt64), tile);
  extent = spread(extent, tile);
  return add(kInt64, {index, extent}, [this, index, extent, where = &where](Step& self) {
    self.inherit_faults(run(index));
    self.inherit_faults(run(extent));
    for (int64_t i = 0; i < self.lanes(); ++i) {
      const int64_t given = index->as<int64_t>()[i];
      const int64_t size = extent->as<int64_t>()[i];
      const bool in_range = given >= -size && given < size;
      if (!in_range) self.set_fault(i, {where, given, size});
      self.output<int64_t>()[i] = !in_range ? 0 : given < 0 ? given + size : given;
    }
  });
}

Step* Machine::sum_in_order(const std::vector<Term>& terms) {
  if (terms.size() == 1 && terms[0].factor == 1) return terms[0].value;
  std::vector<Step*> operands;
  for (const Term& term : terms) operands.push_back(term.value);
  return add(kInt64, operands, [this, terms](Step& self) {
    uint64_t shared = 0;
    for (const auto& [value, factor] : terms) {
      self.inherit_faults(run(value));
      if (value->tile == nullptr) shared += *value->as<uint64_t>() * factor;
    }
    const int64_t lanes = self.lanes();
    uint64_t* y = self.output<uint64_t>();
    std::fill_n(y, lanes, shared);
    for (const Term term : terms) {
      if (term.value->tile == nullptr) continue;
      const uint64_t* x = term.value->as<uint64_t>();
      for (int64_t i = 0; i < lanes; ++i) y[i] += x[i] * term.factor;
    }
  });
}

// Terms that change together are added first, so that their sum is kept while others change.
Step* Machine::sum(const std::vector<Term>& terms) {
  std::vector<std::vector<Term>> groups;
  for (const Term& term : terms) {
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& members) {
      return members[0].value->loops == term.value->loops;
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(term);
  }
  std::vector<Term> partial_sums;
  for (const std::vector<Term>& group : groups) {
    partial_sums.push_back(group.size() == 1 ? group[0] : Term{sum_in_order(group), 1});
  }
  return sum_in_order(partial_sums);
}

Step* Machine::load(const Constant& tensor, const std::vector<Term>& offset) {
  std::vector<Term> shared_terms;
  std::vector<Term> lane_terms;
  for (const Term& term : offset) {
    (term.value->tile != nullptr ? lane_terms : shared_terms).push_back(term);
  }
  Step* base = sum(shared_terms);
  Step* rest = sum(lane_terms);
  const uint64_t count = tensor.count();
  return add(tensor.type, {base, rest}, [=, this, source = tensor.storage.get()](Step& self) {
    self.inherit_faults(run(base));
    self.inherit_faults(run(rest));
    with_opaque_element(self.type, [&]<class T>(T) {
      const auto* x = static_cast<const T*>(source);
      const uint64_t size = count;
      const uint64_t start = *base->as<uint64_t>();
      const uint64_t* offsets = rest->as<uint64_t>();
      T* y = self.output<T>();
      for (int64_t i = 0, lanes = self.lanes(); i < lanes; ++i) {
        const uint64_t position = start + offsets[i];
        y[i] = position < size ? x[position] : T{};
      }
    });
  });
}

}  // namespace onnxc::ir::evaluation
