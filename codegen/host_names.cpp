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
    symbols_[expr] = fresh_name(identifier_stem(expr->label).c_str());
    prologue_.line("const {} {} = {};", cpp_type(expr.type()), symbols_[expr], source->second);
  }
  return reach(symbols_.at(expr));
}

std::string HostNames::tensor(const Value* value) {
  if (value->constant) return weights_.address_of(*value->constant, reader);
  const auto input = input_positions_.find(value);
  if (input == input_positions_.end()) return reach(values_.at(value));
  if (value->is_sequence) return text("{}.input_sequence({})", context_of(reader), input->second);
  return text("{}.input<{}>({})", context_of(reader), cpp_type(value->type), input->second);
}

std::string HostNames::declare(Expr symbol) {
  return symbols_[symbol] =
             declare_local(identifier_stem(symbol->label).c_str(), cpp_type(symbol.type()));
}

std::string HostNames::declare(const Value* value, bool writable) {
  if (value->is_sequence) return values_[value] = declare_local("sequence", "onnxc::Sequence*");
  return values_[value] =
             declare_local("t", text("{}{}*", writable ? "" : "const ", cpp_type(value->type)));
}

const HostNames::Part& HostNames::begin_part() {
  part_ = &parts_.emplace_back(Part{fresh_name("part"), part_});
  return *part_;
}

void HostNames::end_part() { std::exchange(part_, part_->outer)->has_ended = true; }

std::string HostNames::declare_local(const char* prefix, std::string type) {
  std::string name = fresh_name(prefix);
  if (part_) locals_[name] = {part_, std::move(type)};
  return name;
}

std::string HostNames::reach(const std::string& name) {
  const auto local = locals_.find(name);
  if (local == locals_.end() || !local->second.part->has_ended) return name;
  const auto& [part, type] = local->second;
  part->results[name] = type;
  return part->name + "." + name;
}

}  // namespace onnxc::codegen
