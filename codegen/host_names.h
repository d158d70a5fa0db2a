#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>

#include "codegen/expr_printer.h"

namespace onnxc::codegen {

class WeightTable;

// The variable that holds the context for a device.
inline const char* context_of(ir::Device device) {
  return device == ir::Device::kHost ? "host" : "device";
}

// How execute() refers to symbols, tensors and sequences.
class HostNames : public Environment {
 public:
  HostNames(const ir::Program& program, WeightTable& weights);

  std::string scalar(ir::Expr expr) override;
  std::string tensor(const ir::Value* value) override;

  // A new variable's name, which is in use from here on.
  std::string declare(ir::Expr symbol);
  std::string declare(const ir::Value* value, bool writable);
  void rename(const ir::Value* value, std::string name) { values_[value] = std::move(name); }

  // Statements that are compiled as a function of their own. Once it has ended, later statements
  // find its variables in a struct, whose members are those that have been asked for.
  struct Part {
    std::string name;
    Part* outer = nullptr;
    bool has_ended = false;
    std::map<std::string, std::string> results;  // the type of each, by its name
  };
  const Part& begin_part();
  void end_part();

  // Declares the input sizes that have been asked for.
  const std::string& prologue() const { return prologue_.str(); }

  // Inputs and constants exist on both devices; this says which copy is meant.
  ir::Device reader = ir::Device::kHost;

 private:
  struct Local {
    Part* part;
    std::string type;
  };

  std::string declare_local(const char* prefix, std::string type);
  std::string reach(const std::string& name);

  WeightTable& weights_;
  std::unordered_map<const ir::Value*, int> input_positions_;
  std::unordered_map<ir::Expr, std::string> input_symbols_;  // the call that yields each
  std::unordered_map<ir::Expr, std::string> symbols_;
  std::unordered_map<const ir::Value*, std::string> values_;
  Writer prologue_;
  std::deque<Part> parts_;
  Part* part_ = nullptr;
  std::unordered_map<std::string, Local> locals_;  // the variables of parts
};

}  // namespace onnxc::codegen
