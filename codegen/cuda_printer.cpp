#include "codegen/cuda_printer.h"

#include <algorithm>

#include "compiler/passes/gpu_reductions.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;

std::string CudaParameters::checked_index(const std::string& index, const std::string& extent,
                                          const std::string& where) {
  const size_t position = std::ranges::find(fault_labels_, where) - fault_labels_.begin();
  if (position == fault_labels_.size()) fault_labels_.push_back(where);
  return text("fault{}.checked_index({}, {})", position, index, extent);
}

void CudaParameters::launch(const std::string& body, const std::string& shape, int max_threads,
                            const LaunchSite& site) const {
  // The compiler takes restricted inputs to be constant, and could read them before the wait.
  std::vector<std::string> parameters = declarations(false);
  std::vector<std::string> values = arguments(site.caller);
  for (size_t k = 0; k < fault_labels_.size(); ++k) {
    parameters.push_back(text("cuda::Fault fault{}", k));
    values.push_back(text("device.fault({})", string_literal(fault_labels_[k])));
  }
  const std::string kernel =
      site.kernels.add(text("__global__ __launch_bounds__({}) void", max_threads), parameters,
                       "cuda::await_predecessors();\n" + body, site.comment);
  site.caller.writer().line("device.launch({}, cuda::overlapping({}), {});", kernel, shape,
                            join(values));
}

void CudaPrinter::for_each(const std::string& function, Expr count,
                           FunctionRef<void(const std::string&)> body, const std::string& more) {
  const std::string limit = print(count);
  const std::string item = environment().fresh_name("item");
  const auto braces = writer().open(
      text("{}({}, [&]([[maybe_unused]] int64_t {}{})", function, limit, item, more), "});");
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

void CudaPrinter::name_with_team(Expr reduction) {
  const Expr term = reduction->operands[0];
  const Expr length = passes::length_of(reduction);
  const Type type = reduction.type();
  hoist(term, length->bounds.low > 0);
  const std::string total = environment().fresh_name("total");
  writer().line("{} {} = {};", cpp_type(type), total,
                print(identity_of(reduction->primitive, type)));
  for_each("team.for_each", length, [&](const std::string& item) {
    bind_position(item, variables_of(reduction));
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
    writer().line("out[{}] = {};", offset, value);
  };
  if (proven(nest.condition)) return write();
  const auto braces = writer().open(text("if ({})", print(nest.condition)));
  const NameScope scope(*this);
  write();
}

void CudaPrinter::combine_atomically(const LoopNest& nest) {
  const Type type = nest.output->type;
  const Type wide = arithmetic_type(type);
  const std::string offset = print(nest.offset);
  const std::string update = name(widen(nest.value));
  if (nest.combine == Primitive::kAdd && size_of(type) >= 4) {
    return writer().line("cuda::add_atomically(&out[{}], {});", offset, update);
  }
  const std::string old = type == wide ? "old" : text("scalar::cast<{}>(old)", cpp_type(wide));
  const std::string result = combine(*nest.combine, wide, old, update);
  writer().line("cuda::update_atomically(&out[{}], [&]({} old) {{ return {}; }});", offset,
                cpp_type(type),
                type == wide ? result : text("scalar::cast<{}>({})", cpp_type(type), result));
}

}  // namespace onnxc::codegen
