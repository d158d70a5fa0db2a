#include "codegen/cuda_printer.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/gpu_reductions.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;

std::string Faults::name(const std::string& text) {
  const size_t position = std::ranges::find(texts_, text) - texts_.begin();
  if (position == texts_.size()) texts_.push_back(text);
  return "fault" + std::to_string(position);
}

std::string Faults::checked_index(const std::string& index, const std::string& extent,
                                  const std::string& where) {
  return text("{}.checked_index({}, {})", name(where), index, extent);
}

void Faults::add_to(std::vector<std::string>& parameters,
                    std::vector<std::string>& arguments) const {
  for (size_t k = 0; k < texts_.size(); ++k) {
    parameters.push_back(text("cuda::Fault fault{}", k));
    arguments.push_back(text("device.fault({})", string_literal(texts_[k])));
  }
}

DefinedKernel CudaParameters::define(const std::string& body, const std::string& bounds,
                                     const LaunchSite& site) const {
  // The compiler takes restricted inputs to be constant, and could read them before the wait.
  // So only weights are restricted.
  std::vector<std::string> parameters = declarations(false);
  std::vector<std::string> values = arguments(site.caller);
  faults_.add_to(parameters, values);
  if (site.is_alongside) parameters.emplace_back("bool is_alongside");
  const char* start = site.is_alongside
                          ? "const cuda::Turn own_turn(is_alongside);\nown_turn.await();\n"
                          : "cuda::await_predecessors();\n";
  return {site.kernels.add(text("__global__ __launch_bounds__({}) void", bounds), parameters,
                           start + body, site.comment),
          values};
}

void DefinedKernel::launch(const std::string& shape, const LaunchSite& site) const {
  const char* call = site.is_alongside
                         ? "device.alongside([&] {{ device.launch_in_turn({}, {}, {}); }});"
                         : "device.launch({}, cuda::overlapping({}), {});";
  site.caller.writer().line(fmt::runtime(call), name, shape, join(arguments));
}

void CudaPrinter::for_each(const std::string& function, const std::string& limit,
                           FunctionRef<void(const std::string&)> body, const std::string& more) {
  const std::string item = environment().fresh_name("item");
  const auto braces = writer().open(text("{}({}[&]([[maybe_unused]] int64_t {}{})", function,
                                         limit.empty() ? "" : limit + ", ", item, more),
                                    "});");
  const NameScope scope(*this);
  body(item);
}

std::string CudaPrinter::split_off(const std::string& item, Expr extent, bool is_outermost) {
  if (is_outermost) return item;
  const std::string divisor = print(extent);
  const std::string position = environment().fresh_name("i");
  writer().line("[[maybe_unused]] const int64_t {} = cuda::split_off({}, {});", position, item,
                divisor);
  return position;
}

void CudaPrinter::bind_position(const std::string& item, const Index& variables) {
  for (size_t k = variables.size(); k-- > 0;) {
    bind(variables[k], split_off(item, extent_of(variables[k]), k == 0));
  }
}

void CudaPrinter::store_by_threads(const LoopNest& nest, const std::string& function) {
  for_each(function, print(count_of(nest.loops)), [&](const std::string& item) {
    bind_position(item, nest.loops);
    store(nest);
  });
}

void CudaPrinter::store_by_teams(const LoopNest& nest, const Teams& teams) {
  const auto write_row = [&](const std::string& row) {
    bind_position(row, teams.rows);
    const HeldRows held = teams.suits_warps() || teams.block_size > 0 || teams.are_clusters
                              ? hold_rows(nest, teams)
                              : std::nullopt;
    for (const Expr reduction : teams.reductions) name_with_team(reduction, held);
    writer().line("if (!is_own{}) return;", teams.columns.empty() ? " || !team.is_leader()" : "");
    if (teams.columns.empty()) return store(nest);
    hoist(nest.value, true);
    if (!held) return store_in_batches(nest, teams.columns);
    pass(teams.columns, count_of(teams.columns), held, [&] { store(nest); });
  };
  for_each("team.for_each_row", print(teams.row_count()), write_row, ", bool is_own");
}

CudaPrinter::HeldRows CudaPrinter::hold_rows(const LoopNest& nest, const Teams& teams) {
  HeldRows held{std::in_place};
  std::unordered_map<Expr, Expr> position_for;  // by extent, so that passes share their loads
  std::unordered_map<Expr, std::string> arrays;
  // The threads of a large block have fewer registers each, and a cluster's have room for one row.
  const int64_t threads = std::max(teams.block_size, kWarpSize);
  int64_t room = teams.are_clusters ? 1 : std::min(3 * threads, kMaxThreadsPerBlock) * kMaxTurns;
  const auto hold_loads = [&](Expr body, const Index& variables) {
    if (variables.size() != 1) return;
    const Expr variable = variables[0];
    const Expr extent = extent_of(variable);
    const Expr position = position_for.try_emplace(extent, new_variable(extent)).first->second;
    const int64_t length = teams.are_clusters ? 1 : extent.as_integer().value_or(0);
    for (const Expr load : certain_loads(body)) {
      // The compiler keeps weights in registers by itself.
      if (load->value->constant || load->has_reduce || !depends_on(load, variable)) continue;
      std::string& array = arrays[substitute(load, variables, {position})];
      if (array.empty() && length > 0 && length <= room) {
        room -= length;
        hoist(load, true);
        array = hold(load, variables, "team.hold", held_count(extent));
      }
      if (!array.empty()) held->emplace_back(load, array);
    }
  };
  for (const Expr sum : teams.reductions) hold_loads(sum->operands[0], variables_of(sum));
  hold_loads(nest.value, teams.columns);
  return held;
}

std::string CudaPrinter::held_count(Expr length) {
  return length.is_constant() ? text("cuda::Fixed<{}>()", length) : print(length);
}

std::string CudaPrinter::hold(Expr load, const Index& variables, const std::string& function,
                              const std::string& limit) {
  const std::string array = environment().fresh_name("row");
  for_each(text("const auto {} = {}", array, function), limit, [&](const std::string& item) {
    bind_position(item, variables);
    writer().line("return {};", print(load));
  });
  return array;
}

void CudaPrinter::store_in_batches(const LoopNest& nest, const Index& columns) {
  const std::string length = print(count_of(columns));
  const auto braces =
      writer().open(text("team.for_each_batch({}, [&](const cuda::Batch& batch)", length), "});");
  std::vector<std::pair<Expr, std::string>> held;
  for (const Expr load : certain_loads(nest.value)) {
    if (load->has_reduce || !depends_on(load, columns.back())) continue;
    held.emplace_back(load, hold(load, columns, "batch.hold", ""));
  }
  const auto write_turn = [&](const std::string& item) {
    bind_position(item, columns);
    for (const auto& [load, array] : held) bind(load, array + ".items[turn]");
    store(nest);
  };
  for_each("batch.for_each", "", write_turn, ", [[maybe_unused]] int turn");
}

void CudaPrinter::pass(const Index& variables, Expr length, const HeldRows& held,
                       FunctionRef<void()> body) {
  const auto write_turn = [&](const std::string& item) {
    bind_position(item, variables);
    for (const auto& [load, array] : held.value_or(HeldRows::value_type())) {
      if (depends_on(load, variables[0])) bind(load, array + ".items[turn]");
    }
    body();
  };
  if (!held) return for_each("team.for_each", print(length), write_turn);
  for_each("team.for_each", held_count(length), write_turn, ", [[maybe_unused]] int turn");
}

void CudaPrinter::name_with_team(Expr reduction, const HeldRows& held) {
  const Expr term = reduction->operands[0];
  const Expr length = passes::length_of(reduction);
  const Type type = reduction.type();
  hoist(term, length->bounds.low > 0);
  const std::string total = environment().fresh_name("total");
  writer().line("{} {} = {};", cpp_type(type), total,
                print(identity_of(reduction->primitive, type)));
  pass(variables_of(reduction), length, held, [&] {
    const std::string value = print(term);
    writer().line("{} = {};", total, combine(reduction->primitive, type, total, value));
  });
  writer().line("{0} = team.combine({0}, []({1} a, {1} b) {{ return {2}; }});", total,
                cpp_type(type), combine(reduction->primitive, type, "a", "b"));
  bind(reduction, total);
}

void CudaPrinter::store(const LoopNest& nest) {
  const auto write = [&] {
    if (nest.combine) return combine_atomically(nest);
    const std::string offset = print(nest.offset);
    const std::string value = print(nest.value);
    writer().line("{}[{}] = {};", environment().tensor(nest.output), offset, value);
  };
  if (proven(nest.condition)) return write();
  const auto braces = writer().open(text("if ({})", print(nest.condition)));
  const NameScope scope(*this);
  write();
}

void CudaPrinter::combine_atomically(const LoopNest& nest) {
  const Type type = nest.output->type;
  const Type wide = arithmetic_type(type);
  const std::string address =
      text("&{}[{}]", environment().tensor(nest.output), print(nest.offset));
  const std::string update = name(widen(nest.value));
  if (nest.combine == Primitive::kAdd && size_of(type) >= 4) {
    return writer().line("cuda::add_atomically({}, {});", address, update);
  }
  const std::string old = type == wide ? "old" : text("scalar::cast<{}>(old)", cpp_type(wide));
  const std::string result = combine(*nest.combine, wide, old, update);
  writer().line("cuda::update_atomically({}, [&]({} old) {{ return {}; }});", address,
                cpp_type(type),
                type == wide ? result : text("scalar::cast<{}>({})", cpp_type(type), result));
}

}  // namespace onnxc::codegen
