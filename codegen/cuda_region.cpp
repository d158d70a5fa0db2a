#include "codegen/cuda_region.h"

#include <algorithm>
#include <unordered_map>

#include "codegen/cuda_printer.h"
#include "compiler/planner/loop_stages.h"
#include "compiler/planner/ownership.h"
#include "compiler/planner/region_contents.h"
#include "compiler/planner/transfers.h"
#include "compiler/support/strings.h"

// A whole If or Loop as one kernel. Every thread follows the control flow and keeps the scalars;
// they share out each Compute or Scatter, and wait for each other after it.
namespace onnxc::codegen {

using namespace ir;

namespace {

constexpr int64_t kMaxCrewThreads = 512;
// A barrier across blocks takes as long as several turns of one block.
constexpr int64_t kMaxItemsOfOneBlock = 4 * kMaxCrewThreads;
constexpr int64_t kSharedBytes = 40 << 10;

bool is_written_in(const Block& block, const Value* value) {
  return std::ranges::count(block.nodes, value->producer) == 1 &&
         planner::is_generated_kernel(*value->producer);
}

// The kernel's parameters, and the pointers to the tensors that it keeps to itself.
class RegionNames : public Environment {
 public:
  RegionNames(const Call& call, const planner::RegionContents& contents, ExprPrinter& caller)
      : contents_(contents), caller_(caller) {
    for (size_t k = 0; k < contents.outer_tensors.size(); ++k) {
      const Value* given = call.arguments[k].value;
      pointers[contents.outer_tensors[k]] =
          add_parameter(text("const {}* __restrict__", cpp_type(given->type)), "in",
                        caller.environment().tensor(given));
    }
    for (const Argument& argument : call.arguments) {
      if (argument.kind != Argument::Kind::kOutput) continue;
      outputs.push_back(add_parameter(text("{}*", cpp_type(argument.value->type)), "out",
                                      caller.environment().tensor(argument.value)));
    }
  }

  std::string scalar(Expr expr) override {
    if (contents_.varies(expr)) return "";
    std::string& name = scalars_[expr];
    if (name.empty()) name = add_parameter(cpp_type(expr.type()), "n", caller_.print(expr));
    return name;
  }

  std::string tensor(const Value* value) override { return pointers.at(value); }

  std::string checked_index(const std::string& index, const std::string& extent,
                            const std::string& where) override {
    return faults.checked_index(index, extent, where);
  }

  std::string add_parameter(const std::string& type, const char* prefix, std::string argument) {
    std::string name = fresh_name(prefix);
    parameters.push_back(type + " " + name);
    arguments.push_back(std::move(argument));
    return name;
  }

  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  Faults faults;
  std::vector<std::string> outputs;
  std::unordered_map<const Value*, std::string> pointers;

 private:
  const planner::RegionContents& contents_;
  ExprPrinter& caller_;
  std::unordered_map<Expr, std::string> scalars_;
};

class RegionKernel {
 public:
  RegionKernel(const Call& call, const LaunchSite& site)
      : region_(*call.loop),
        site_(site),
        contents_(*call.loop),
        names_(call, contents_, site.caller),
        printer_(body_, names_) {}

  void emit() {
    write(Block{{&region_}});
    auto output = names_.outputs.begin();
    for (Value* result : results_of(region_)) {
      if (names_.tensor(result) != *output) copy(*output, result);
      ++output;
    }
    for (const Expr symbol : planner::yielded_symbols(region_)) {
      body_.line("if (crew.is_leader()) *{} = {};", *output++, printer_.print(symbol));
    }
    define_and_launch();
  }

 private:
  // Memory for one tensor, which no other shares.
  struct Slot {
    std::string name;
    const Value* like;
  };

  std::string new_slot(const Value* like) {
    return slots_.emplace_back(Slot{names_.fresh_name("t"), like}).name;
  }

  // Where the node that defines `value` writes it.
  const std::string& place(const Value* value) {
    std::string& pointer = names_.pointers[value];
    if (pointer.empty()) pointer = new_slot(value);
    return pointer;
  }

  void step(const LoopNest& nest) {
    if (is_empty(nest)) return;
    const ExprPrinter::NameScope scope(printer_);
    printer_.will_print_instead(nest.value);
    printer_.will_print(nest.condition);
    printer_.will_print(nest.offset);
    const std::optional<Teams> teams = teams_for(nest);
    const bool shares_rows =
        teams && !(teams->only_add_threads() && estimate(teams->row_count()) >= kWarpSize / 2.0);
    if (shares_rows) {
      printer_.store_by_teams(nest, *teams);
      uses_teams_ = true;
    } else {
      printer_.store_by_threads(nest, "crew.for_each");
    }
    // What is done once, before and after the trips, may take its time.
    if (depth_ > 0) {
      items_ = max(items_, shares_rows ? teams->row_count() * kWarpSize : count_of(nest.loops));
    }
    body_.line("crew.synchronize();");
  }

  void copy(const std::string& to, Value* from) {
    Value* target = Program::current().new_value(from->type, from->shape);
    names_.pointers[target] = to;
    step(loop_nest(planner::copy_of(from, target)));
  }

  // No thread may overwrite a tensor while another still reads a scalar from it.
  std::string evaluate(Expr expr) {
    printer_.will_print_instead(expr);
    if (!expr->has_load) return printer_.print(expr);
    const std::string value = printer_.print(expr);
    std::string name = names_.fresh_name("v");
    body_.line("const {} {} = {};", cpp_type(expr.type()), name, value);
    body_.line("crew.synchronize();");
    return name;
  }

  void declare(Expr symbol, const std::string& initial) {
    const std::string name = names_.fresh_name("s");
    body_.line("[[maybe_unused]] {} {} = {};", cpp_type(symbol.type()), name, initial);
    printer_.bind(symbol, name);
  }

  std::string declare_pointer(const char* qualifier, Type type, const std::string& initial) {
    std::string name = names_.fresh_name("t");
    body_.line("[[maybe_unused]] {}{}* {} = {};", qualifier, cpp_type(type), name, initial);
    return name;
  }

  void write(const Block& block) {
    for (Node* node : block.nodes) {
      std::visit([&](auto& operation) { write(operation); }, node->operation);
    }
  }

  void write(const Compute& compute) {
    place(compute.output);
    step(loop_nest(compute));
  }

  void write(const Scatter& scatter) {
    const std::string output = place(scatter.output);
    if (output != names_.tensor(scatter.initial)) copy(output, scatter.initial);
    step(loop_nest(scatter));
  }

  void write(const Alias& alias) {
    const std::string offset = evaluate(alias.offset);
    names_.pointers[alias.output] = declare_pointer(
        "const ", alias.output->type, text("{} + ({})", names_.tensor(alias.source), offset));
  }

  void write(const Let& let) { declare(let.symbol, evaluate(let.value)); }

  void write(const Check& check) {
    const auto failed = body_.open(text("if ({})", evaluate(logical_not(check.condition))));
    const ExprPrinter::NameScope scope(printer_);
    const std::string values = join(check.values, ", ", [&](Expr x) { return printer_.print(x); });
    body_.line("{}.report({});", names_.faults.name(check.message), values);
    body_.line("return;");
  }

  static void write(const Call& /*call*/) { internal_error("a call within a region's kernel"); }

  void write(const If& branch) {
    const std::string condition = evaluate(branch.condition);
    for (const auto& merged : branch.scalars) declare(merged.result, "{}");
    const bool writes_outputs = &branch == region_.as<If>();
    for (size_t k = 0; k < branch.values.size(); ++k) {
      const Value* result = branch.values[k].result;
      names_.pointers[result] =
          writes_outputs ? names_.outputs[k] : declare_pointer("const ", result->type, "nullptr");
    }
    ++depth_;
    for (const bool taken : {true, false}) {
      const auto braces = body_.open(taken ? text("if ({})", condition) : "else");
      const ExprPrinter::NameScope scope(printer_);
      const Block& block = taken ? branch.then_block : branch.else_block;
      for (const auto& [result, if_true, if_false] : branch.values) {
        const Value* side = taken ? if_true : if_false;
        if (writes_outputs && side && is_written_in(block, side)) {
          names_.pointers[side] = names_.tensor(result);
        }
      }
      write(block);
      for (const auto& merged : branch.scalars) {
        const Expr side = taken ? merged.if_true : merged.if_false;
        if (side) body_.line("{} = {};", printer_.print(merged.result), evaluate(side));
      }
      for (const auto& merged : branch.values) {
        Value* side = taken ? merged.if_true : merged.if_false;
        const std::string result = names_.tensor(merged.result);
        if (!side || names_.tensor(side) == result) continue;
        writes_outputs ? copy(result, side) : body_.line("{} = {};", result, names_.tensor(side));
      }
    }
    --depth_;
  }

  // Gives a carried tensor its memory. Returns the pointer to the spare slot that its next value
  // goes to, or nothing when it is updated where it lies.
  std::string start_carrying(Loop& loop, size_t position) {
    const CarriedValue& carried = loop.values[position];
    const Value* next = carried.next;
    const bool is_own = is_written_in(loop.body, next) &&
                        std::ranges::count(loop.values, next, &CarriedValue::next) == 1;
    const bool stays = next == carried.argument ||
                       (is_own && planner::updated_operand(*next) == carried.argument &&
                        planner::is_final_use(loop, *next->producer, carried.argument));
    std::string current;
    std::string spare;
    if (stays) {
      current = &loop == region_.as<Loop>() ? names_.outputs[position] : new_slot(carried.argument);
    } else {
      current = declare_pointer("", next->type, new_slot(carried.argument));
      spare = declare_pointer("", next->type, new_slot(carried.argument));
    }
    if (!planner::is_unwritten(*carried.initial)) copy(current, carried.initial);
    names_.pointers[carried.argument] = names_.pointers[carried.result] = current;
    if (is_own) names_.pointers[next] = stays ? current : spare;
    return spare;
  }

  void write(Loop& loop) {
    const std::string limit = evaluate(loop.trip_limit);
    for (const CarriedScalar& carried : loop.scalars) {
      declare(carried.symbol, evaluate(carried.initial));
    }
    std::vector<std::string> spares;
    for (size_t k = 0; k < loop.values.size(); ++k) spares.push_back(start_carrying(loop, k));

    const std::string index = names_.fresh_name("trip");
    const auto braces = body_.open(text("for (int64_t {0} = 0; {0} < {1}; ++{0})", index, limit));
    const ExprPrinter::NameScope scope(printer_);
    printer_.bind(loop.index, index);
    if (!proven(loop.condition))
      body_.line("if ({}) break;", evaluate(logical_not(loop.condition)));
    body_.line("if (crew.must_stop()) return;");
    ++depth_;
    write(loop.body);
    carry(loop, spares);
    --depth_;
  }

  // Every next value is worked out before any takes the place of a current one.
  void carry(const Loop& loop, const std::vector<std::string>& spares) {
    Writer handover;
    for (const auto& [symbol, initial, next] : loop.scalars) {
      const std::string value = evaluate(next);
      const std::string held = names_.fresh_name("next");
      body_.line("const {} {} = {};", cpp_type(symbol.type()), held, value);
      handover.line("{} = {};", printer_.print(symbol), held);
    }
    for (size_t k = 0; k < spares.size(); ++k) {
      if (spares[k].empty()) continue;
      const CarriedValue& carried = loop.values[k];
      if (names_.tensor(carried.next) != spares[k]) copy(spares[k], carried.next);
      handover.line("cuda::trade({}, {});", names_.tensor(carried.argument), spares[k]);
    }
    if (!handover.str().empty()) body_.write(handover.str());
  }

  // Slots lie in shared memory while one block has room for them, and otherwise in the workspace.
  void declare_slots(Writer& prologue, int64_t shared_bytes) {
    std::vector<const Slot*> global;
    for (const Slot& slot : slots_) {
      const int64_t size = size_of(slot.like->type);
      const std::optional<int64_t> count = product(slot.like->shape).as_integer();
      if (!count || *count >= shared_bytes / size) {
        global.push_back(&slot);
        continue;
      }
      // In whole words, because a byte is updated atomically through its word.
      const int64_t bytes = (std::max<int64_t>(*count * size, 1) + 15) / 16 * 16;
      prologue.line("[[maybe_unused]] alignas(16) __shared__ {} {}[{}];", cpp_type(slot.like->type),
                    slot.name, bytes / size);
      shared_bytes -= bytes;
    }
    if (global.empty()) return;
    const std::string sizes = join(global, ", ", [&](const Slot* slot) {
      return text("onnxc::checked_bytes({}, {{{}}})", size_of(slot->like->type),
                  join(slot->like->shape, ", ", [&](Expr x) { return site_.caller.print(x); }));
    });
    const std::string slots = names_.add_parameter(text("cuda::Slots<{}>", global.size()), "slots",
                                                   text("cuda::slots_for(device, {{{}}})", sizes));
    for (size_t k = 0; k < global.size(); ++k) {
      prologue.line("[[maybe_unused]] {0}* const {1} = static_cast<{0}*>({2}.at[{3}]);",
                    cpp_type(global[k]->like->type), global[k]->name, slots, k);
    }
  }

  void define_and_launch() {
    const bool is_one_block = items_->bounds.high <= kMaxItemsOfOneBlock;
    const int64_t warps = (std::min(items_->bounds.high, kMaxCrewThreads) - 1) / kWarpSize + 1;
    const std::string crew = text("cuda::Crew<{}, {}>", warps * kWarpSize, is_one_block);
    Writer prologue;
    prologue.line("{} crew({});", crew,
                  names_.add_parameter("cuda::Stop", "stop", "device.stop()"));
    if (uses_teams_) prologue.line("const cuda::WarpTeam team;");
    declare_slots(prologue, is_one_block ? kSharedBytes : 0);
    names_.faults.add_to(names_.parameters, names_.arguments);
    const std::string kernel =
        site_.kernels.add(text("__global__ __launch_bounds__({}) void", warps * kWarpSize),
                          names_.parameters, prologue.str() + body_.str(), site_.comment);
    const std::string items = site_.caller.print(items_);
    site_.caller.writer().line("device.launch({0}, {1}::shape_for(device, {0}, {2}), {3});", kernel,
                               crew, items, join(names_.arguments));
  }

  Node& region_;
  const LaunchSite& site_;
  planner::RegionContents contents_;
  RegionNames names_;
  Writer body_;
  CudaPrinter printer_;
  std::vector<Slot> slots_;
  Expr items_ = 1;  // the most threads that a step of a trip can use
  bool uses_teams_ = false;
  int depth_ = 0;  // of the regions around what is being written
};

}  // namespace

void emit_cuda_region(const Call& call, const LaunchSite& site) { RegionKernel(call, site).emit(); }

}  // namespace onnxc::codegen
