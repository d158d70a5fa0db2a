#include "codegen/execute_writer.h"

#include <algorithm>
#include <set>
#include <span>

#include "codegen/cuda_region.h"
#include "codegen/host_names.h"
#include "codegen/kernel.h"
#include "compiler/ir/rewrite.h"
#include "compiler/planner/gpu_regions.h"
#include "compiler/planner/ownership.h"
#include "compiler/planner/region_contents.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;
using planner::Storage;

namespace {

constexpr size_t kMaxNamedOrigins = 6;
// C++ compilers take more than linear time over a long function, so a longer block is cut up.
constexpr size_t kMaxNodesInFunction = 256;
constexpr size_t kNodesInPart = 64;

using Nodes = std::span<Node* const>;

// With those nested in them.
size_t count_nodes(Nodes nodes) {
  size_t count = nodes.size();
  for (Node* node : nodes) {
    for (const Block* nested : blocks_of(*node)) count += count_nodes(nested->nodes);
  }
  return count;
}

Nodes take_part(Nodes& rest) {
  size_t length = 0;
  for (size_t count = 0;
       length < rest.size() && (count < kNodesInPart || rest[length]->is_alongside); ++length) {
    count += count_nodes(rest.subspan(length, 1));
  }
  return std::exchange(rest, rest.subspan(length)).first(length);
}

std::string describe(const Node& node) {
  std::vector<std::string> names;
  for (const Origin* origin : node.origins) {
    if (names.size() == kMaxNamedOrigins) {
      names.push_back(text("{} more", node.origins.size() - kMaxNamedOrigins));
      break;
    }
    names.push_back(origin->name.empty() ? origin->op_type : origin->op_type + " " + origin->name);
  }
  return names.empty() ? "copy" : comment_text(join(names));
}

class ExecuteWriter {
 public:
  ExecuteWriter(Program& program, const planner::MemoryPlan& plan, WeightTable& weights)
      : program_(program),
        plan_(plan),
        names_(program, weights),
        kernels_(count_nodes(program.body.nodes) > kMaxNodesInFunction) {}

  ExecuteSource write() {
    const bool cuda = program_.options.target == Target::kCuda;
    if (cuda)
      headers_.insert({"onnxc/cuda/atomic.cuh", "onnxc/cuda/pack.cuh", "onnxc/cuda/team.cuh"});
    write(program_.body, [&] { finish_outputs(); });
    Writer execute;
    {
      const auto braces =
          execute.open(text("void execute([[maybe_unused]] onnxc::Context& host{})",
                            cuda ? ", [[maybe_unused]] onnxc::cuda::Context& device" : ""));
      execute.write(names_.prologue() + body_.str());
    }
    const std::string alias = "namespace scalar = onnxc::scalar;\n\n";
    const std::string& per_isa = kernels_.per_isa_functions();
    std::string functions = kernels_.functions() + execute.str();
    if (cuda && !kernels_.functions().empty())
      functions.insert(0, "namespace cuda = onnxc::cuda;\n");
    if (functions.find("scalar::") != std::string::npos) functions.insert(0, alias);
    return {{headers_.begin(), headers_.end()},
            per_isa.find("scalar::") == std::string::npos ? per_isa : alias + per_isa,
            functions,
            profile_labels_};
  }

 private:
  // `hand_on` writes the statements that take the block's results.
  void write(const Block& block, FunctionRef<void()> hand_on) {
    if (count_nodes(block.nodes) <= kMaxNodesInFunction) {
      write(block.nodes);
      return hand_on();
    }
    // What a part must keep for later is known only when all after it has been written.
    std::vector<std::pair<const HostNames::Part*, std::string>> parts;
    for (Nodes rest = block.nodes; !rest.empty();) {
      const HostNames::Part& part = names_.begin_part();
      parts.emplace_back(&part, written_aside([&] { write(take_part(rest)); }));
      names_.end_part();
    }
    const std::string ending = written_aside(hand_on);
    for (const auto& [part, statements] : parts) write_part(*part, statements);
    if (!ending.empty()) body_.write(ending);
  }

  std::string written_aside(FunctionRef<void()> write_statements) {
    const ExprPrinter::NameScope scope(printer_);
    Writer outer = std::exchange(body_, {});
    write_statements();
    return std::exchange(body_, std::move(outer)).str();
  }

  void write_part(const HostNames::Part& part, const std::string& statements) {
    if (!part.results.empty()) {
      const auto members = body_.open("struct", text("}} {};", part.name));
      for (const auto& [name, type] : part.results) body_.line("{} {};", type, name);
    }
    const auto function = body_.open("[&]() __attribute__((noinline))", "}();");
    body_.write(statements);
    for (const auto& [name, type] : part.results) body_.line("{0}.{1} = {1};", part.name, name);
  }

  void write(Nodes nodes) {
    for (size_t k = 0; k < nodes.size(); ++k) {
      const Node* node = nodes[k];
      if (!node->is_alongside && k + 1 < nodes.size() && nodes[k + 1]->is_alongside) {
        body_.line("device.start_group();");
      }
      names_.reader = node->device;
      const bool is_kernel = node->as<Compute>() || node->as<Scatter>() || node->as<Call>();
      if (is_kernel || node->as<If>() || node->as<Loop>()) body_.line("// {}", describe(*node));
      std::visit([&](const auto& operation) { write(*node, operation); }, node->operation);
      if (is_kernel && program_.options.profile) charge_time_to(*node);
    }
  }

  void charge_time_to(const Node& node) {
    if (node.device == Device::kGpu) body_.line("device.synchronize();");
    body_.line("host.profile({});", profile_labels_.size());
    const Call* call = node.as<Call>();
    const std::vector<Value*> results = results_of(node);
    profile_labels_.push_back(text("{}{} {}", call ? call->kernel : "loops",
                                   results.empty() ? "" : to_string(results[0]->shape),
                                   describe(node)));
  }

  std::string list(const Exprs& exprs) {
    return "{" + join(exprs, ", ", [&](Expr expr) { return printer_.print(expr); }) + "}";
  }

  // Declares the pointer through which a node writes `value`.
  void allocate(const Value* value) {
    const Storage storage = plan_.storage.at(value);
    if (storage.kind == Storage::Kind::kSide)
      return names_.rename(value, names_.tensor(storage.result));
    const char* context = context_of(value->device);
    if (storage.kind == Storage::Kind::kSequence) {
      headers_.insert("onnxc/sequence.h");
      body_.line("onnxc::Sequence* const {} = {}.sequence({});", names_.declare(value, true),
                 context, storage.index);
      return;
    }
    std::string index = text("{}", storage.index);
    if (storage.kind == Storage::Kind::kAlternating) {
      index += text(" + static_cast<int>({} & 1)", printer_.print(trip_));
    }
    const bool is_output = storage.kind == Storage::Kind::kOutput;
    const std::string shape =
        list((is_output ? program_.outputs[storage.index].value : value)->shape);
    const bool is_empty = product(value->shape).as_integer() == 0;
    const char* type = cpp_type(value->type);
    std::string request = text("{}.{}<{}>(", context, is_output ? "output" : "buffer", type);
    if (kernels_.is_large() && value->device == Device::kHost) {
      request = kernels_.add_helper(text("{}*", type), "allocate",
                                    {"onnxc::Context& host", "int index", "onnxc::Extents shape"},
                                    text("return {}index, shape);", request)) +
                "(host, ";
    }
    body_.line("{}{}* const {} = {}{}, {});", is_empty ? "[[maybe_unused]] " : "", type,
               names_.declare(value, true), request, index, shape);
  }

  // Gives `value` the contents of the operand at `initial`, for a node that then changes them.
  void start_from(const Node& node, const Value* value, Value* const& initial) {
    if (plan_.storage.at(value).kind == Storage::Kind::kInPlace) {
      return names_.rename(value, names_.tensor(initial));
    }
    allocate(value);
    if (value->is_sequence) return hand_over(names_.tensor(value), initial);
    launch(node, loop_nest(planner::copy_of(initial, const_cast<Value*>(value))));
  }

  void hand_over(const std::string& to, Value* const& from) {
    const std::string source = names_.tensor(from);
    if (!from->is_sequence) return body_.line("{} = {};", to, source);
    if (plan_.moves.contains(&from)) return body_.line("{}->take(*{});", to, source);
    body_.line("*{} = *{};", to, source);
  }

  void launch(const Node& node, const LoopNest& nest) {
    if (is_empty(nest)) return;
    const LaunchSite site = {kernels_, printer_, describe(node), node.is_alongside};
    (node.device == Device::kGpu ? emit_cuda_kernel : emit_cpu_kernel)(nest, site);
  }

  void write(const Node& node, const Compute& compute) {
    allocate(compute.output);
    launch(node, loop_nest(compute));
  }

  void write(const Node& node, const Scatter& scatter) {
    start_from(node, scatter.output, scatter.initial);
    launch(node, loop_nest(scatter));
  }

  void write(const Node&, const Alias& alias) {
    names_.reader = alias.output->device;
    const std::string address = printer_.address(alias.source, alias.offset);
    if (alias.offset.as_integer() == 0) return names_.rename(alias.output, address);
    body_.line("[[maybe_unused]] const {}* const {} = {};", cpp_type(alias.output->type),
               names_.declare(alias.output, false), address);
  }

  void write(const Node&, const Let& let) {
    const std::string value = printer_.print(let.value);
    body_.line("[[maybe_unused]] const {} {} = {};", cpp_type(let.symbol.type()),
               names_.declare(let.symbol), value);
  }

  void write(const Node&, const Check& check) {
    const auto failed = body_.open(text("if ({})", printer_.print(logical_not(check.condition))));
    const ExprPrinter::NameScope scope(printer_);
    body_.line("onnxc::fail({}, {});", string_literal(check.message), list(check.values));
  }

  void write(const Node& node, const Call& call) {
    const bool on_gpu = node.device == Device::kGpu;
    headers_.insert(
        text(fmt::runtime(on_gpu ? "onnxc/cuda/{}.cuh" : "onnxc/cpu/{}.h"), call.header));
    if (call.loop != nullptr) {
      for (const Value* result : results_of(node)) allocate(result);
      return emit_cuda_region(call, {kernels_, printer_, describe(node)});
    }
    const std::string fields = join(call.arguments, ", ", [&](const Argument& argument) {
      names_.reader = argument.on_host ? Device::kHost : node.device;
      return text(".{} = {}", argument.name, prepare(node, argument));
    });
    const std::string types = join(call.types, ", ", cpp_type);
    const std::string statement =
        text("onnxc::{}::{}{}({}, {{{}}});", on_gpu ? "cuda" : "cpu", call.kernel,
             types.empty() ? "" : "<" + types + ">", context_of(node.device), fields);
    if (node.is_alongside) return body_.line("device.alongside([&] {{ {} }});", statement);
    body_.line("{}", statement);
  }

  // Writes what the argument needs ahead of the call, and returns its initializer.
  std::string prepare(const Node& node, const Argument& argument) {
    switch (argument.kind) {
      case Argument::Kind::kScalar: return printer_.print(argument.exprs[0]);
      case Argument::Kind::kList: return list(argument.exprs);
      case Argument::Kind::kCode: return argument.text;
      case Argument::Kind::kText: return string_literal(argument.text);
      case Argument::Kind::kInput: break;
      case Argument::Kind::kStrided: {
        const std::string address = printer_.address(argument.value, argument.offset);
        return text("{{{}, {}}}", address, list(argument.exprs));
      }
      case Argument::Kind::kOutput:
        allocate(argument.value);
        if (argument.value->is_sequence) body_.line("{}->clear();", names_.tensor(argument.value));
        break;
      case Argument::Kind::kUpdate: start_from(node, argument.value, argument.initial); break;
      case Argument::Kind::kScalarOutput: return "&" + declare_variable(argument.exprs[0], "{}");
      case Argument::Kind::kEpilogue:
        if (argument.initial) names_.rename(argument.initial, kSumsOfBlock);
        return emit_cpu_epilogue(loop_nest(argument), argument.initial != nullptr,
                                 {kernels_, printer_, describe(node)});
    }
    return names_.tensor(argument.value);
  }

  std::string declare_variable(Expr symbol, const std::string& initial) {
    const std::string name = names_.declare(symbol);
    body_.line("[[maybe_unused]] {} {} = {};", cpp_type(symbol.type()), name, initial);
    return name;
  }

  // A tensor that a region yields is a pointer to wherever it was written.
  void declare_variable(const Value* value, bool writable = false) {
    if (value->is_sequence) return allocate(value);
    body_.line("[[maybe_unused]] {}{}* {} = nullptr;", writable ? "" : "const ",
               cpp_type(value->type), names_.declare(value, writable));
  }

  // The RegionKey of a region with these contents, which writes `written`.
  std::string region_key(const planner::RegionContents& contents, std::vector<Value*> written) {
    std::vector<std::string> words = {text("{}", steered_regions_++)};
    names_.reader = Device::kGpu;
    std::ranges::copy(contents.outer_tensors, back_inserter(written));
    for (const Value* tensor : written) {
      if (tensor->constant) continue;
      std::string word = names_.tensor(tensor);
      if (std::ranges::count(words, word) == 0) words.push_back(std::move(word));
    }
    for (const Expr symbol : contents.outer_symbols) words.push_back(printer_.print(symbol));
    return "{" + join(words) + "}";
  }

  void write_steered_by_gpu(const Node& node, const If& branch) {
    for (const Value* result : results_of(node)) allocate(result);
    const std::string key =
        region_key(planner::RegionContents(const_cast<Node&>(node)), results_of(node));
    const auto sides = body_.open(
        text("device.branch({}, {}, [&](bool taken)", key, names_.tensor(branch.condition->value)),
        "});");
    for (const bool taken : {true, false}) {
      const auto braces = body_.open(taken ? "if (taken)" : "else");
      const ExprPrinter::NameScope scope(printer_);
      write(taken ? branch.then_block : branch.else_block, [] {});
    }
  }

  void write(const Node& node, const If& branch) {
    if (planner::is_steered_by_gpu(node)) return write_steered_by_gpu(node, branch);
    const std::string condition = printer_.print(branch.condition);
    for (const auto& merged : branch.scalars) declare_variable(merged.result, "{}");
    for (const auto& merged : branch.values) declare_variable(merged.result);
    for (const bool taken : {true, false}) {
      const auto braces = body_.open(taken ? text("if ({})", condition) : "else");
      const ExprPrinter::NameScope scope(printer_);
      write(taken ? branch.then_block : branch.else_block, [&] { merge(branch, taken); });
    }
  }

  void merge(const If& branch, bool taken) {
    for (const auto& merged : branch.scalars) {
      const Expr side = taken ? merged.if_true : merged.if_false;
      if (side) body_.line("{} = {};", printer_.print(merged.result), printer_.print(side));
    }
    for (const auto& merged : branch.values) {
      Value* const& side = taken ? merged.if_true : merged.if_false;
      names_.reader = merged.result->device;
      if (side) hand_over(names_.tensor(merged.result), side);
    }
  }

  // One kernel copies a value of each of `carried` to its argument.
  void copy_to_arguments(const std::vector<CarriedValue>& carried, Value* CarriedValue::* from) {
    if (carried.empty()) return;
    names_.reader = Device::kGpu;
    const std::string copies = join(carried, ", ", [&](const CarriedValue& each) {
      const std::string shape = list(each.argument->shape);
      return text("{{{}, {}, onnxc::checked_bytes({}, {})}}", names_.tensor(each.argument),
                  names_.tensor(each.*from), size_of(each.argument->type), shape);
    });
    body_.line("device.copy_all({{{}}});", copies);
  }

  // A graph repeats one trip, so each carried tensor stays in the first of its two buffers, and its
  // next value is copied there from the second.
  void write_steered_by_gpu(const Loop& loop) {
    std::vector<Value*> arguments;
    std::vector<CarriedValue> copied;
    for (const CarriedValue& carried : loop.values) {
      const bool is_updated = plan_.storage.contains(carried.argument);
      declare_variable(carried.argument, is_updated || carried.next != carried.argument);
      arguments.push_back(carried.argument);
      const std::string current = names_.tensor(carried.argument);
      names_.rename(carried.result, current);
      if (is_updated || carried.next == carried.argument) {
        hand_over(current, carried.initial);
        continue;
      }
      body_.line("{} = device.buffer<{}>({}, {});", current, cpp_type(carried.next->type),
                 plan_.storage.at(planner::owner_of(carried.next)).index,
                 list(carried.next->shape));
      copied.push_back(carried);
    }
    copy_to_arguments(copied, &CarriedValue::initial);
    const std::string key = region_key(planner::RegionContents(loop.body), arguments);
    const std::string limit = printer_.print(loop.trip_limit);
    const Compute* fixed = compute_of(loop.condition->value);
    const std::string condition =
        fixed != nullptr && proven(fixed->body) ? "nullptr" : names_.tensor(loop.condition->value);
    const auto braces =
        body_.open(text("device.repeat_while({}, {}, {}, [&]", key, limit, condition), "});");
    const ExprPrinter::NameScope scope(printer_);
    const Expr outer_trip = std::exchange(trip_, 1);
    write(loop.body, [&] { copy_to_arguments(copied, &CarriedValue::next); });
    trip_ = outer_trip;
  }

  void write(const Node& node, const Loop& loop) {
    if (planner::is_steered_by_gpu(node)) return write_steered_by_gpu(loop);
    const std::string limit = printer_.name(loop.trip_limit);
    for (const auto& carried : loop.scalars) {
      declare_variable(carried.symbol, printer_.print(carried.initial));
    }
    for (const auto& carried : loop.values) {
      names_.reader = carried.argument->device;
      declare_variable(carried.argument, plan_.storage.contains(carried.argument));
      hand_over(names_.tensor(carried.argument), carried.initial);
      names_.rename(carried.result, names_.tensor(carried.argument));
    }
    const std::string index = names_.declare(loop.index);
    const auto braces = body_.open(text("for (int64_t {0} = 0; {0} < {1}; ++{0})", index, limit));
    const ExprPrinter::NameScope scope(printer_);
    if (!proven(loop.condition)) {
      body_.line("if ({}) break;", printer_.print(logical_not(loop.condition)));
    }
    body_.line("host.stop_if_cancelled();");
    const Expr outer_trip = std::exchange(trip_, loop.index);
    write(loop.body, [&] { carry(loop); });
    trip_ = outer_trip;
  }

  // The planner has seen to it that no carried value is another one's next.
  void carry(const Loop& loop) {
    std::vector<std::string> assignments;
    for (const auto& [symbol, initial, next] : loop.scalars) {
      const std::string value = printer_.print(next);
      const std::string held = names_.fresh_name("next");
      body_.line("const {} {} = {};", cpp_type(symbol.type()), held, value);
      assignments.push_back(text("{} = {};", printer_.print(symbol), held));
    }
    for (const auto& carried : loop.values) {
      names_.reader = carried.argument->device;
      const std::string current = names_.tensor(carried.argument);
      if (names_.tensor(carried.next) != current) hand_over(current, carried.next);
    }
    for (const std::string& assignment : assignments) body_.write(assignment);
  }

  void finish_outputs() {
    for (size_t position = 0; position < program_.outputs.size(); ++position) {
      const Port& output = program_.outputs[position];
      names_.reader = output.value->device;
      if (output.value->is_sequence) {
        headers_.insert("onnxc/sequence.h");
        hand_over(text("{}.output_sequence({})", context_of(names_.reader), position),
                  output.value);
      }
      if (output.present && !proven(output.present)) {
        body_.line("if ({}) {}.omit_output({});", printer_.print(logical_not(output.present)),
                   context_of(names_.reader), position);
      }
    }
  }

  Program& program_;
  const planner::MemoryPlan& plan_;
  HostNames names_;
  Writer body_;
  ExprPrinter printer_{body_, names_};
  KernelSet kernels_;
  std::set<std::string> headers_ = {"onnxc/context.h", "onnxc/scalar.h"};
  std::vector<std::string> profile_labels_;
  Expr trip_;  // of the innermost loop
  int steered_regions_ = 0;
};

}  // namespace

ExecuteSource write_execute(Program& program, const planner::MemoryPlan& plan,
                            WeightTable& weights) {
  return ExecuteWriter(program, plan, weights).write();
}

}  // namespace onnxc::codegen
