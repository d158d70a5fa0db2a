#include "codegen/host_names.h"

#include "codegen/weight_table.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

// Lower-case words from a label. With a number after them they are no keyword or macro.
std::string identifier_stem(const std::string& label) {
  constexpr size_t kMaxLength = 24;
  std::string stem;
  for (const char c : label.substr(label.size() - std::min(label.size(), kMaxLength))) {
    const char lower = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    if (lower >= 'a' && lower <= 'z') {
      stem += lower;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  return stem.empty() ? "size_" : stem.back() == '_' ? stem : stem + '_';
}

}  // namespace

HostNames::HostNames(const Program& program, WeightTable& weights) : weights_(weights) {
  for (int position = 0; position < std::ssize(program.inputs); ++position) {
    const Port& input = program.inputs[position];
    input_positions_[input.value] = position;
    if (input.present) input_symbols_[input.present] = text("host.has_input({})", position);
    for (size_t axis = 0; axis < input.value->shape.size(); ++axis) {
      const Expr size = input.value->shape[axis];
      if (!size || size->kind != Kind::kSymbol) continue;
      // An absent input or an empty sequence reports 0, so a shared size is the largest.
      std::string& source = input_symbols_[size];
      const std::string own = text("host.input_dim({}, {})", position, axis);
      const bool always_there = !input.present && !input.value->is_sequence;
      source = source.empty() || always_there ? own : text("scalar::max({}, {})", source, own);
    }
  }
}

std::string HostNames::scalar(Expr expr) {
  if (expr->kind != Kind::kSymbol) return "";
  if (!symbols_.contains(expr)) {
    const auto source = input_symbols_.find(expr);
    ensure(source != input_symbols_.end(), "a symbol is used before it is defined");
    prologue_.line("const {} {} = {};", cpp_type(expr.type()), declare(expr), source->second);
  }
  return symbols_.at(expr);
}

std::string HostNames::tensor_on(const Value* value, Device device) {
  if (value->constant) return weights_.address_of(*value->constant, device);
  const auto input = input_positions_.find(value);
  if (input == input_positions_.end()) return values_.at(value);
  if (value->is_sequence) return text("{}.input_sequence({})", context_of(device), input->second);
  return text("{}.input<{}>({})", context_of(device), cpp_type(value->type), input->second);
}

std::string HostNames::declare(Expr symbol) {
  return symbols_[symbol] = fresh_name(identifier_stem(symbol->label).c_str());
}

std::string HostNames::declare(const Value* value) {
  return values_[value] = fresh_name(value->is_sequence ? "sequence" : "t");
}

}  // namespace onnxc::codegen
