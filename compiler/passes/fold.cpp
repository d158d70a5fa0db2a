#include <algorithm>

#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::passes {

using namespace ir;

namespace {

// A result may be this much larger than its inputs, as unpacked weights are, and still be stored.
constexpr double kMaxGrowth = 16;
constexpr double kAlwaysFoldedBytes = 1 << 16;

double bytes_of(const Value& value) {
  return estimate(product(value.shape)) * static_cast<double>(size_of(value.type));
}

}  // namespace

bool is_worth_folding(const Value& value) {
  if (!value.foldable || value.constant) return value.foldable;
  double input_bytes = 0;
  for (const Value* input : inputs_of(*value.producer)) input_bytes += bytes_of(*input);
  return bytes_of(value) <= std::max(kAlwaysFoldedBytes, kMaxGrowth * input_bytes);
}

void fold_constants(Program& program) {
  auto uses = count_uses(program);
  const auto free_if_unused = [&](Value& value) {
    if (value.constant && uses[&value] == 0) value.constant->storage.reset();
  };
  for (const auto& value : program.values()) free_if_unused(*value);
  replace_nodes(program.body, [&](Node& node) {
    const Compute* compute = node.as<Compute>();
    if (!compute || !is_worth_folding(*compute->output)) return false;
    const std::vector<Value*> inputs = inputs_of(node);
    if (!std::ranges::all_of(inputs, [](const Value* x) { return x->constant.has_value(); })) {
      return false;
    }
    constant_of(compute->output);
    compute->output->producer = nullptr;
    for (Value* input : inputs) {
      --uses[input];
      free_if_unused(*input);
    }
    return true;
  });
}

}  // namespace onnxc::passes
