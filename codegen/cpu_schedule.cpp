#include <algorithm>

#include "codegen/kernel.h"
#include "codegen/vector_printer.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

// The least work, in additions, that is worth handing to another thread.
constexpr int64_t kGrainCost = 1 << 16;
// Sums this long use several accumulators, which hides latency and loses less precision.
constexpr double kLongReduction = 64;
constexpr int kMaxLoopVersions = 24;

bool walks_memory(Expr body, Expr variable) {
  return std::ranges::any_of(find_all(body, Kind::kLoad), [&](Expr load) {
    const Expr stride = stride_of(offset_of(load), variable);
    return stride && stride.as_integer() == 1;
  });
}

bool runs_along_lanes(Expr reduction) {
  const Expr inner = reduction->operands.back();
  return estimate(extent_of(inner)) >= 8 && walks_memory(reduction->operands[0], inner) &&
         reduction.type() == kFloat32 && worth_vectorizing(reduction->operands[0], inner);
}

class CpuPrinter : public ExprPrinter {
 public:
  using ExprPrinter::ExprPrinter;

  bool uses_vectors = false;

 private:
  Type accumulator_type(Expr reduction) const override {
    const bool is_long_sum =
        reduction.type() == kFloat32 && reduction->primitive == Primitive::kAdd &&
        estimate(product(extents_of(variables_of(reduction)))) >= kLongReduction;
    return is_long_sum ? kFloat64 : reduction.type();
  }

  std::string print_reduction(Expr reduction) override {
    if (!runs_along_lanes(reduction)) return ExprPrinter::print_reduction(reduction);
    uses_vectors = true;
    Index outer = variables_of(reduction);
    const Expr inner = outer.back();
    outer.pop_back();
    const int unroll = estimate(extent_of(inner)) >= kLongReduction ? 4 : 1;
    const std::string totals = environment().fresh_name("totals");
    const std::string start =
        text("simd::splat({})", print(identity_of(reduction->primitive, kFloat32)));
    writer().line("simd::Float {}[] = {{{}}};", totals, join(std::vector(unroll, start)));
    reduction_loops(reduction, outer, 0, [&] {
      vector_loop(*this, inner, "0", name(extent_of(inner)), may_have_tail(inner), unroll,
                  [&](VectorPrinter& lanes, const std::string& place) {
                    const std::string total = text("{}[{}]", totals, place);
                    writer().line("{} = {};", total, lanes.accumulate(reduction, total));
                  });
    });
    const char* combine = info(reduction->primitive).name;
    std::string total = totals + "[0]";
    for (int k = 1; k < unroll; ++k)
      total = text("simd::{}({}, {}[{}])", combine, total, totals, k);
    return text("simd::reduce_{}({})", combine, total);
  }
};

// A comparison that picks between loads, and holds on one side of a point along the loop.
struct Boundary {
  Expr condition;
  Expr first_after;  // null when the condition does not vary along the loop
  bool holds_before = true;
};

std::optional<Boundary> boundary_in(Expr condition, Expr variable) {
  if (!depends_on(condition, variable)) return Boundary{condition};
  if (is_apply(condition, Primitive::kAnd) || is_apply(condition, Primitive::kOr)) {
    const auto left = boundary_in(condition->operands[0], variable);
    return left ? left : boundary_in(condition->operands[1], variable);
  }
  const bool strict = is_apply(condition, Primitive::kLess);
  if (!(strict || is_apply(condition, Primitive::kLessEqual)) ||
      !std::ranges::all_of(condition->operands, is_index)) {
    return std::nullopt;
  }
  const Expr margin = condition->operands[1] - condition->operands[0] - (strict ? 1 : 0);
  const Expr stride = stride_of(margin, variable);
  if (!stride || !stride.as_integer() || stride.as_integer() == 0) return std::nullopt;
  const Expr start = substitute(margin, {variable}, {0});
  if (*stride.as_integer() < 0) return Boundary{condition, floor_div(start, -stride) + 1, true};
  return Boundary{condition, ceil_div(-start, stride), false};
}

std::optional<Boundary> find_boundary(Expr value, Expr variable) {
  std::optional<Boundary> found;
  walk(value, [&](Expr part) {
    if (found || !depends_on(part, variable) || part->kind == Kind::kReduce) return false;
    if (part->kind != Kind::kSelect) return part->has_load;
    if (part->has_load) found = boundary_in(part->operands[0], variable);
    return false;  // conditions within its sides may rely on this one
  });
  return found;
}

// The range of a loop that differs from its whole extent.
struct Range {
  std::string begin = "0";
  std::string end;
};

class CpuSchedule {
 public:
  explicit CpuSchedule(LoopNest nest) : nest_(std::move(nest)), parameters_(nest_.output) {
    if (nest_.combine) {
      const Expr old = load_flat(const_cast<Value*>(nest_.output), nest_.offset);
      nest_.value = cast(apply(*nest_.combine, old, nest_.value), old.type());
    }
    for (const Expr expr : {nest_.condition, nest_.offset, nest_.value}) printer_.will_print(expr);
  }

  void emit_kernel(const LaunchSite& site) {
    for (const Expr extent : extents_of(nest_.loops)) {
      if (extent->bounds.low <= 0) body_.line("if ({} <= 0) return;", printer_.print(extent));
    }
    const size_t shared = loops_to_share();
    if (shared == 0) {
      emit_loops(0);
      return site.caller.writer().line("{};", define(site, {}));
    }
    const Shape rows = extents_of(subrange(nest_.loops, 0, static_cast<int>(shared)));
    emit_shared_loops(rows);
    const std::string call = define(site, {"begin", "end"});
    const Expr row_size =
        product(extents_of({nest_.loops.begin() + std::ssize(rows), nest_.loops.end()}));
    const Expr grain =
        ceil_div(static_cast<int64_t>(kGrainCost / element_cost()) + 1, max(row_size, 1));
    const std::string count = site.caller.print(product(rows));
    site.caller.writer().line(
        "host.parallel_for({}, {}, [&](int64_t begin, int64_t end) {{ {}; }});", count,
        site.caller.print(grain), call);
  }

  std::string emit_epilogue(const LaunchSite& site) {
    ranges_[nest_.loops[0]] = {"row_begin", "row_end"};
    ranges_[nest_.loops[1]] = {"begin", "end"};
    emit_loops(0);
    return define(site, {"row_begin", "row_end", "begin", "end"});
  }

 private:
  // Returns the call.
  std::string define(const LaunchSite& site, const std::vector<std::string>& bounds) {
    std::vector<std::string> declarations = parameters_.declarations();
    std::vector<std::string> arguments = parameters_.arguments(site.caller);
    for (const std::string& bound : bounds) {
      declarations.push_back("int64_t " + bound);
      arguments.push_back(bound);
    }
    const bool per_isa = printer_.uses_vectors;
    const std::string name =
        site.kernels.add("void", declarations, body_.str(), site.comment, per_isa);
    return text("{}({})", per_isa ? "ONNXC_DISPATCH(" + name + ")" : name, join(arguments));
  }

  // Of one trip of the innermost loop, with hoisted reductions spread over their rows.
  double element_cost() const {
    double cost = 1;
    walk(nest_.value, [&](Expr part) {
      if (part->kind != Kind::kReduce) {
        cost += part->kind == Kind::kApply && !is_index(part) ? info(part->primitive).cost : 0;
        return true;
      }
      const Index inner(nest_.loops.begin() + static_cast<ptrdiff_t>(level_of(part, nest_.loops)),
                        nest_.loops.end());
      cost += cost_of(part) / std::max(1.0, estimate(product(extents_of(inner))));
      return false;
    });
    return cost;
  }

  // How many outer loops become the one that threads divide.
  size_t loops_to_share() const {
    const Shape extents = extents_of(nest_.loops);
    if (!nest_.independent || extents.empty()) return 0;
    const auto count = product(extents).as_integer();
    if (count && static_cast<double>(*count) * element_cost() < 2 * kGrainCost) return 0;
    size_t most = std::max<size_t>(extents.size() - 1, 1);
    for (const Expr reduction : find_all(nest_.value, Kind::kReduce)) {
      most = std::min(most, level_of(reduction, nest_.loops));
    }
    size_t shared = 0;
    for (int64_t certain = 1; shared < most && certain < 32; ++shared) {
      certain *= extents[shared].as_integer().value_or(1);
    }
    return shared;
  }

  void emit_shared_loops(const Shape& rows) {
    if (rows.size() == 1) {
      ranges_[nest_.loops[0]] = {"begin", "end"};
      return emit_loops(0);
    }
    const Expr row = new_variable(product(rows));
    const Index index = unflatten(row, rows);
    const auto each_row = [&] {
      for (size_t k = 0; k < rows.size(); ++k)
        printer_.bind(nest_.loops[k], printer_.name(index[k]));
      emit_loops(rows.size());
    };
    printer_.loop(row, each_row, "begin", "end");
  }

  void emit_loops(size_t level) {
    if (level == nest_.loops.size())
      return emit_if(nest_.condition, [&] { emit_store(nest_.value); });
    const Expr variable = nest_.loops[level];
    const Range range = ranges_[variable];
    printer_.hoist(nest_.condition, true);
    printer_.hoist(nest_.value, proven(nest_.condition));
    if (level + 1 < nest_.loops.size() || depends_on(nest_.condition, variable)) {
      return printer_.loop(variable, [&] { emit_loops(level + 1); }, range.begin, range.end);
    }
    emit_if(nest_.condition, [&] {
      printer_.hoist(nest_.offset, true);
      emit_versions(nest_.value, range);
    });
  }

  void emit_if(Expr condition, FunctionRef<void()> body) {
    if (proven(condition)) return body();
    const auto branch = body_.open(text("if ({})", printer_.print(condition)));
    const ExprPrinter::NameScope scope(printer_);
    body();
  }

  void emit_store(Expr value) {
    const std::string element = printer_.print(value);
    body_.line("out[{}] = {};", printer_.print(nest_.offset), element);
  }

  // Cuts the innermost loop where padding or a concatenation changes its source, so that each
  // piece runs without the test.
  void emit_versions(Expr value, const Range& range) {
    const Expr variable = nest_.loops.back();
    const auto boundary = versions_ < kMaxLoopVersions && estimate(extent_of(variable)) >= 4
                              ? find_boundary(value, variable)
                              : std::nullopt;
    if (!boundary) return emit_innermost(value, range);
    ++versions_;
    std::string heads[2];
    Range ranges[2] = {range, range};
    if (boundary->first_after) {
      const std::string end = end_of(range);
      const std::string cut = parameters_.fresh_name("cut");
      body_.line("const int64_t {} = scalar::min<int64_t>(scalar::max<int64_t>({}, {}), {});", cut,
                 printer_.print(boundary->first_after), range.begin, end);
      ranges[0] = {range.begin, cut};
      ranges[1] = {cut, end};
      for (const int k : {0, 1}) heads[k] = text("if ({} < {})", ranges[k].begin, ranges[k].end);
    } else {
      heads[0] = text("if ({})", printer_.print(boundary->condition));
      heads[1] = "else";
    }
    for (const int k : {0, 1}) {
      const Expr known = boolean((k == 0) == boundary->holds_before);
      const Expr piece = rewrite(value, [&](Expr part) {
        return part == boundary->condition ? known : printer_.is_named(part) ? part : Expr();
      });
      const auto braces = body_.open(heads[k]);
      const ExprPrinter::NameScope scope(printer_);
      printer_.will_print_instead(piece);
      printer_.hoist(piece, true);
      emit_versions(piece, ranges[k]);
    }
  }

  std::string end_of(const Range& range) {
    return range.end.empty() ? printer_.name(extent_of(nest_.loops.back())) : range.end;
  }

  void emit_innermost(Expr value, const Range& range) {
    const Expr variable = nest_.loops.back();
    const Expr stride = stride_of(nest_.offset, variable);
    const bool contiguous = stride && stride.as_integer() == 1;
    if (contiguous && is_long_copy(value)) return emit_copy(value, range);
    if (!contiguous || !worth_vectorizing(value, variable) || prefers_reduction_lanes(value)) {
      return printer_.loop(variable, [&] { emit_store(value); }, range.begin, range.end);
    }
    printer_.uses_vectors = true;
    vector_loop(printer_, variable, range.begin, end_of(range),
                !range.end.empty() || may_have_tail(variable), 1,
                [&](VectorPrinter& lanes, const std::string&) {
                  lanes.store(printer_.address(nest_.output, nest_.offset), value);
                });
  }

  bool prefers_reduction_lanes(Expr value) const {
    const Expr variable = nest_.loops.back();
    return std::ranges::any_of(find_all(value, Kind::kReduce), [&](Expr reduction) {
      return depends_on(reduction, variable) && runs_along_lanes(reduction) &&
             (!walks_memory(reduction, variable) || estimate(extent_of(variable)) < 8);
    });
  }

  bool is_long_copy(Expr value) const {
    const Expr variable = nest_.loops.back();
    if (value->kind != Kind::kLoad || value->value == nest_.output) return false;
    const Expr stride = stride_of(offset_of(value), variable);
    return stride && stride.as_integer() == 1 && estimate(extent_of(variable)) >= 16;
  }

  void emit_copy(Expr load, const Range& range) {
    const std::string end = end_of(range);
    const ExprPrinter::NameScope scope(printer_);
    printer_.bind(nest_.loops.back(), range.begin);
    const std::string to = printer_.address(nest_.output, nest_.offset);
    const std::string from = printer_.address(load->value, offset_of(load));
    body_.line("__builtin_memcpy({}, {}, sizeof(*out) * static_cast<size_t>({} - {}));", to, from,
               end, range.begin);
  }

  LoopNest nest_;
  KernelParameters parameters_;
  Writer body_;
  CpuPrinter printer_{body_, parameters_};
  std::unordered_map<Expr, Range> ranges_;
  int versions_ = 1;
};

}  // namespace

void emit_cpu_kernel(const LoopNest& nest, const LaunchSite& site) {
  CpuSchedule(nest).emit_kernel(site);
}

std::string emit_cpu_epilogue(const LoopNest& nest, const LaunchSite& site) {
  return CpuSchedule(nest).emit_epilogue(site);
}

}  // namespace onnxc::codegen
