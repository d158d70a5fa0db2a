#include "codegen/kernel.h"

#include <algorithm>

#include "compiler/support/strings.h"

namespace onnxc::codegen {
namespace {

constexpr size_t kMostSpecialised = 16;

template <class T>
size_t position_in(std::vector<T>& items, const T& item) {
  const size_t position = std::ranges::find(items, item) - items.begin();
  if (position == items.size()) items.push_back(item);
  return position;
}

}  // namespace

std::string KernelParameters::scalar(ir::Expr expr) {
  return text("n{}", position_in(scalars_, expr));
}

std::string KernelParameters::constant(ir::Expr expr) {
  return passes_ && passes_(expr) ? scalar(expr) : Environment::constant(expr);
}

std::string KernelParameters::tensor(const ir::Value* value) {
  return value == output_ ? "out" : text("in{}", position_in(tensors_, value));
}

std::string KernelParameters::node_name(const std::string& name) {
  return passes_ ? text("where{}", position_in(node_names_, name)) : Environment::node_name(name);
}

std::vector<std::string> KernelParameters::declarations(bool restrict_inputs) const {
  std::vector<std::string> list = {text("{}* __restrict__ out", ir::cpp_type(output_->type))};
  for (size_t k = 0; k < tensors_.size(); ++k) {
    list.push_back(text("const {}* {}in{}", ir::cpp_type(tensors_[k]->type),
                        restrict_inputs || tensors_[k]->constant ? "__restrict__ " : "", k));
  }
  for (size_t k = 0; k < scalars_.size(); ++k) {
    list.push_back(text("{} n{}", ir::cpp_type(scalars_[k].type()), k));
  }
  for (size_t k = 0; k < node_names_.size(); ++k) list.push_back(text("const char* where{}", k));
  return list;
}

std::vector<std::string> KernelParameters::arguments(ExprPrinter& caller) const {
  std::vector<std::string> list = {caller.environment().tensor(output_)};
  for (const ir::Value* tensor : tensors_) list.push_back(caller.environment().tensor(tensor));
  for (const ir::Expr scalar : scalars_) list.push_back(caller.print(scalar));
  for (const std::string& name : node_names_) list.push_back(string_literal(name));
  return list;
}

std::string KernelSet::add(const std::string& qualifiers,
                           const std::vector<std::string>& parameters, const std::string& body,
                           const std::string& comment, bool per_isa) {
  return define(per_isa ? per_isa_functions_ : functions_, qualifiers, "kernel", parameters, body,
                comment);
}

std::string KernelSet::add_helper(const std::string& result, const char* stem,
                                  const std::vector<std::string>& parameters,
                                  const std::string& body) {
  return define(functions_, "__attribute__((noinline)) " + result, stem, parameters, body, "");
}

std::string KernelSet::define(Writer& writer, const std::string& qualifiers, const char* stem,
                              const std::vector<std::string>& parameters, const std::string& body,
                              const std::string& comment) {
  const std::string list = join(parameters);
  const auto [entry, is_new] =
      names_.try_emplace(qualifiers + list + body, text("{}{}", stem, names_.size()));
  if (is_new) {
    if (!comment.empty()) writer.line("// {}", comment);
    const auto braces = writer.open(text("{} {}({})", qualifiers, entry->second, list), "}\n\n");
    writer.write(body);
  }
  return entry->second;
}

PassesConstant KernelSet::constants_to_pass(const std::string& outline, const ir::Exprs& scalars) {
  ir::Exprs constants = scalars;
  std::ranges::replace_if(constants, std::not_fn(&ir::Expr::is_constant), ir::Expr());
  auto& [specialised, differs] = families_[outline];
  bool keeps_all = std::ranges::count(specialised, constants) > 0;
  if (!keeps_all && specialised.size() < kMostSpecialised) {
    specialised.push_back(constants);
    keeps_all = true;
  }
  differs.resize(constants.size());
  ir::Exprs passed;
  for (size_t k = 0; k < constants.size(); ++k) {
    if (constants[k] != specialised[0][k]) differs[k] = true;
    if (differs[k] && !keeps_all) passed.push_back(constants[k]);
  }
  return [passed](ir::Expr constant) { return std::ranges::count(passed, constant) > 0; };
}

}  // namespace onnxc::codegen
