#include "codegen/kernel.h"

#include <algorithm>

#include "compiler/support/strings.h"

namespace onnxc::codegen {
namespace {

template <class T>
size_t position_in(std::vector<T>& items, T item) {
  const size_t position = std::ranges::find(items, item) - items.begin();
  if (position == items.size()) items.push_back(item);
  return position;
}

}  // namespace

std::string KernelParameters::scalar(ir::Expr expr) {
  return text("n{}", position_in(scalars_, expr));
}

std::string KernelParameters::tensor(const ir::Value* value) {
  return value == output_ ? "out" : text("in{}", position_in(tensors_, value));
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
  return list;
}

std::vector<std::string> KernelParameters::arguments(ExprPrinter& caller) const {
  std::vector<std::string> list = {caller.environment().tensor(output_)};
  for (const ir::Value* tensor : tensors_) list.push_back(caller.environment().tensor(tensor));
  for (const ir::Expr scalar : scalars_) list.push_back(caller.print(scalar));
  return list;
}

std::string KernelSet::add(const std::string& qualifiers,
                           const std::vector<std::string>& parameters, const std::string& body,
                           const std::string& comment, bool per_isa) {
  const std::string list = join(parameters);
  const auto [entry, is_new] =
      names_.try_emplace(qualifiers + list + body, text("kernel{}", names_.size()));
  if (is_new) {
    Writer& writer = per_isa ? per_isa_functions_ : functions_;
    writer.line("// {}", comment);
    const auto braces = writer.open(text("{} {}({})", qualifiers, entry->second, list), "}\n\n");
    writer.write(body);
  }
  return entry->second;
}

}  // namespace onnxc::codegen
