#include <algorithm>

#include "codegen/boundary.h"
#include "codegen/cpu_launch.h"
#include "codegen/cpu_printer.h"
#include "codegen/kernel.h"
#include "codegen/lanes.h"
#include "codegen/row_gathers.h"
#include "codegen/vector_printer.h"
#include "compiler/ir/shared_term.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/support/strings.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

// The least work, in additions, that is worth handing to another thread.
constexpr int64_t kGrainCost = 1 << 16;
constexpr int kMaxLoopVersions = 24;
constexpr int64_t kMostInterleaved = 4;

// For a copy that reads along another loop than it writes, moves that loop next to the innermost.
bool arrange_transpose(LoopNest& nest) {
  const Expr reading = transposed_loop(nest.value, nest.loops, 4);
  if (!reading || size_of(nest.value.type()) != 4 || !nest.independent ||
      !as_affine(offset_of(nest.value), nest.loops) || !as_affine(nest.offset, nest.loops) ||
      !is_contiguous(nest.offset, nest.loops.back())) {
    return false;
  }
  std::erase(nest.loops, reading);
  nest.loops.insert(nest.loops.end() - 1, reading);
  return true;
}

// Writes out an innermost loop too short for vectors, as in a shuffle or an RGB image, so that the
// next one can have them. Returns the elements that each trip of the innermost loop now stores.
Exprs unroll_short_rows(LoopNest& nest) {
  if (nest.loops.size() < 2 || !nest.independent || nest.value->has_reduce ||
      nest.value.type() != kFloat32) {
    return {nest.value};
  }
  const Expr last = nest.loops.back();
  const Expr row = nest.loops.end()[-2];
  const int64_t count = extent_of(last).as_integer().value_or(0);
  if (count < 2 || count > kMostInterleaved || estimate(extent_of(row)) < 8 ||
      !is_contiguous(nest.offset, last) || stride_of(nest.offset, row) != extent_of(last)) {
    return {nest.value};
  }
  Exprs values;
  for (int64_t k = 0; k < count; ++k) values.push_back(substitute(nest.value, {last}, {k}));
  nest.loops.pop_back();
  nest.offset = substitute(nest.offset, {last}, {0});
  nest.value = values[0];
  return values;
}

// The range of a loop that differs from its whole extent.
struct Range {
  std::string begin = "0";
  std::string end;
};

class CpuSchedule {
 public:
  CpuSchedule(LoopNest nest, PassesConstant passes)
      : nest_(std::move(nest)), parameters_(nest_.output, std::move(passes)) {
    if (nest_.combine) {
      const Expr old = load_flat(const_cast<Value*>(nest_.output), nest_.offset);
      nest_.value = cast(apply(*nest_.combine, old, nest_.value), old.type());
    }
  }

  void write_kernel() {
    transposes_ = Program::current().options.target == Target::kCpu && arrange_transpose(nest_);
    keep_shared_term();
    values_ = transposes_ ? Exprs{nest_.value} : unroll_short_rows(nest_);
    if (values_.size() == 1) take_rows_together();
    announce();
    for (const Expr extent : extents_of(nest_.loops)) {
      if (extent->bounds.low <= 0) body_.line("if ({} <= 0) return;", printer_.print(extent));
    }
    const size_t shared = loops_to_share();
    if (shared == 0) return emit_loops(0);
    rows_ = extents_of(subrange(nest_.loops, 0, static_cast<int>(shared)));
    emit_shared_loops(rows_);
  }

  void write_epilogue() {
    is_epilogue_ = true;
    values_ = {nest_.value};
    announce();
    ranges_[nest_.loops[0]] = {"row_begin", "row_end"};
    ranges_[nest_.loops[1]] = {"begin", "end"};
    emit_loops(0);
  }

  // `write` is one of the two above. In a large model it first runs on trial.
  static PassesConstant constants_to_pass(const LoopNest& nest, void (CpuSchedule::*write)(),
                                          KernelSet& kernels) {
    if (!kernels.is_large()) return {};
    CpuSchedule trial(nest, [](Expr) { return true; });
    (trial.*write)();
    return kernels.constants_to_pass(join(trial.parameters_.declarations()) + trial.body_.str(),
                                     trial.parameters_.scalars());
  }

  void launch(const LaunchSite& site) {
    const CpuKernel kernel = {parameters_, body_.str(), printer_.uses_vectors};
    if (rows_.empty()) return launch_whole(kernel, site);
    const Expr row_size =
        product(extents_of({nest_.loops.begin() + std::ssize(rows_), nest_.loops.end()}));
    const Expr grain =
        ceil_div(static_cast<int64_t>(kGrainCost / element_cost()) + 1, max(row_size, 1));
    launch_in_parallel(kernel, product(rows_), grain, site);
  }

  std::string as_epilogue(bool takes_sums, const LaunchSite& site) {
    return epilogue_closure({parameters_, body_.str(), printer_.uses_vectors}, takes_sums, site);
  }

 private:
  void announce() {
    for (const Expr expr : joined(joined({nest_.condition, nest_.offset}, values_), row_offsets_))
      printer_.will_print(expr);
  }

  void take_rows_together() {
    const std::vector<Store> stores = gather_rows_together(nest_);
    if (!stores.empty()) values_.clear();
    for (const auto& [offset, value] : stores) {
      row_offsets_.push_back(offset);
      values_.push_back(value);
    }
  }

  // The output row holds a costly term, such as softmax's exponential, between its two uses.
  void keep_shared_term() {
    if (!nest_.independent || nest_.loops.empty() || nest_.output->type != kFloat32) return;
    const Expr variable = nest_.loops.back();
    const auto shared = find_shared_term(nest_.value, variable);
    if (!shared || !runs_along_lanes(shared->reduction) || !is_contiguous(nest_.offset, variable) ||
        level_of(shared->reduction, nest_.loops) + 1 != nest_.loops.size() ||
        shared->term->kind == Kind::kLoad) {
      return;
    }
    const Expr kept = load_flat(const_cast<Value*>(nest_.output), nest_.offset);
    printer_.keeping = shared->reduction;
    printer_.kept_term = substitute(kept, {variable}, variables_of(shared->reduction));
    nest_.value = rewrite(nest_.value, [&](Expr part) {
      return part == shared->term ? kept : part->kind == Kind::kReduce ? part : Expr();
    });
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
    return cost * static_cast<double>(values_.size());
  }

  // How many outer loops become the one that threads divide.
  size_t loops_to_share() const {
    const Shape extents = extents_of(nest_.loops);
    if (!nest_.independent || extents.empty()) return 0;
    const auto count = product(extents).as_integer();
    if (count && static_cast<double>(*count) * element_cost() < 2 * kGrainCost) return 0;
    size_t most = std::max<size_t>(extents.size() - (transposes_ ? 2 : 1), 1);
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
    if (level == nest_.loops.size() && stores_blindly()) return emit_blind_store();
    if (level == nest_.loops.size()) return emit_if(nest_.condition, [&] { emit_stores(values_); });
    const Expr variable = nest_.loops[level];
    const Range range = ranges_[variable];
    if (transposes_ && level + 2 == nest_.loops.size()) return emit_transpose(variable, range);
    printer_.hoist(nest_.condition, true);
    for (const Expr value : values_) printer_.hoist(value, proven(nest_.condition));
    if (level + 1 < nest_.loops.size() || depends_on(nest_.condition, variable)) {
      return printer_.loop(variable, [&] { emit_loops(level + 1); }, range.begin, range.end);
    }
    emit_if(nest_.condition, [&] {
      for (const Expr offset : joined({nest_.offset}, row_offsets_)) printer_.hoist(offset, true);
      emit_versions(values_, range);
    });
  }

  void emit_if(Expr condition, FunctionRef<void()> body) {
    if (proven(condition)) return body();
    const auto branch = body_.open(text("if ({})", printer_.print(condition)));
    const ExprPrinter::NameScope scope(printer_);
    body();
  }

  void emit_stores(const Exprs& values) {
    if (!row_offsets_.empty()) {
      for (const Expr select : selects_by_condition(values)) printer_.name(select);
    }
    for (int k = 0; k < std::ssize(values); ++k) {
      const std::string element = printer_.print(values[k]);
      body_.line("out[{}] = {};",
                 printer_.print(row_offsets_.empty() ? nest_.offset + k : row_offsets_[k]),
                 element);
    }
  }

  // A branch on data is often mispredicted, as when NonZero compacts its positions.
  bool stores_blindly() const {
    return nest_.condition->has_load && !nest_.value->has_load && is_harmless(nest_.value) &&
           nest_.offset->kind == Kind::kLoad && is_harmless(nest_.offset);
  }

  void emit_blind_store() {
    const std::string condition = printer_.print(nest_.condition);
    const std::string address = printer_.address(nest_.output, nest_.offset);
    const std::string value = printer_.print(nest_.value);
    body_.line("{} unwanted;", cpp_type(nest_.output->type));
    body_.line("{}* const places[] = {{&unwanted, {}}};", cpp_type(nest_.output->type), address);
    body_.line("*places[{}] = {};", condition, value);
  }

  // Cuts the innermost loop where padding or a concatenation changes its source, so that each
  // piece runs without the test.
  void emit_versions(const Exprs& values, const Range& range) {
    const Expr variable = nest_.loops.back();
    const auto boundary = versions_ < kMaxLoopVersions && estimate(extent_of(variable)) >= 4
                              ? find_boundary(values, variable)
                              : std::nullopt;
    if (!boundary) return emit_innermost(values, range);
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
      Exprs pieces = values;
      for (Expr& piece : pieces) {
        piece = rewrite(piece, [&](Expr part) {
          return part == boundary->condition ? known : printer_.is_named(part) ? part : Expr();
        });
      }
      const auto braces = body_.open(heads[k]);
      const ExprPrinter::NameScope scope(printer_);
      printer_.will_print_instead(pieces[0]);
      for (size_t other = 1; other < pieces.size(); ++other) printer_.will_print(pieces[other]);
      for (const Expr piece : pieces) printer_.hoist(piece, true);
      emit_versions(pieces, ranges[k]);
    }
  }

  std::string end_of(const Range& range) {
    return range.end.empty() ? printer_.name(extent_of(nest_.loops.back())) : range.end;
  }

  void emit_innermost(const Exprs& values, const Range& range) {
    const Expr variable = nest_.loops.back();
    const Expr value = values[0];
    const bool interleaves = values.size() > 1;
    const bool contiguous = is_contiguous(nest_.offset, variable);
    if (contiguous && !interleaves && is_long_copy(value)) return emit_copy(value, range);
    if (!(contiguous || interleaves) || !row_offsets_.empty() || prefers_reduction_lanes(value) ||
        !std::ranges::all_of(values, [&](Expr x) { return worth_vectorizing(x, variable); })) {
      return printer_.loop(variable, [&] { emit_stores(values); }, range.begin, range.end);
    }
    printer_.uses_vectors = true;
    VectorLoop loop = {variable, range.begin, end_of(range),
                       !range.end.empty() || may_have_tail(variable)};
    if (!value->has_reduce && estimate(extent_of(variable)) >= 4 * kMaxLanes) {
      if (quantized_steps(value)) emit_quantized(loop, value);
    }
    interleave_reductions(loop, stored_lanes(value));
    vector_loop(printer_, loop, [&](VectorPrinter& lanes, const std::string&) {
      const std::string address = printer_.address(nest_.output, nest_.offset);
      interleaves ? lanes.store_interleaved(address, values) : lanes.store(address, value);
    });
  }

  // Stores bytes four vectors at a time, and leaves the rest of the loop.
  void emit_quantized(VectorLoop& loop, Expr value) {
    Rounding rounding = as_rounding(quantized_steps(value), value.type());
    if (!fits_int32(rounding.value)) rounding = {stored_lanes(value)};
    const std::string zero = rounding.zero ? ", " + printer_.print(rounding.zero) : "";
    loop.begin = loop_by_fours(printer_, loop, rounding.value, [&](const std::string& vectors) {
      if (is_epilogue_) prefetch_next_block();
      body_.line("simd::store_quantized({}, {}{});", printer_.address(nest_.output, nest_.offset),
                 vectors, zero);
    });
    loop.is_short = true;
  }

  // An epilogue meets one cache line of each row of bytes, too little for the CPU to fetch ahead.
  void prefetch_next_block() {
    for (const Expr load : joined(find_all(nest_.value, Kind::kLoad),
                                  {load_flat(const_cast<Value*>(nest_.output), nest_.offset)})) {
      if (!is_byte(load.type()) || offset_of(load) != nest_.offset) continue;
      body_.line("simd::prefetch({}, (row_end - row_begin) * {});",
                 printer_.address(load->value, nest_.offset),
                 printer_.name(extent_of(nest_.loops[1])));
    }
  }

  // Several vectors of a column sum at once hide its latency, and read whole stretches of each row.
  void interleave_reductions(VectorLoop& loop, Expr value) const {
    const Exprs reductions = ready_reductions(printer_, value, loop.variable);
    const double vectors = estimate(extent_of(loop.variable)) / kMaxLanes;
    if (vectors >= 2 && std::ranges::any_of(reductions, [](Expr x) { return trips_of(x) >= 16; })) {
      loop.unroll = vectors >= 8 ? 8 : vectors >= 4 ? 4 : 2;
      loop.interleaved = reductions;
    }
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
    // Vectors copy a short row of floats sooner than a call or a string instruction starts.
    const double least = worth_vectorizing(value, variable) && value.type() == kFloat32 ? 256 : 16;
    return is_contiguous(offset_of(value), variable) && estimate(extent_of(variable)) >= least;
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

  void emit_transpose(Expr row, const Range& range) {
    const Expr column = nest_.loops.back();
    const Expr source = offset_of(nest_.value);
    const ExprPrinter::NameScope scope(printer_);
    printer_.uses_vectors = true;
    printer_.bind(row, range.begin);
    printer_.bind(column, "0");
    const std::vector arguments = {
        printer_.address(nest_.output, nest_.offset),
        printer_.print(stride_of(nest_.offset, row)),
        printer_.address(nest_.value->value, source),
        printer_.print(stride_of(source, column)),
        range.end.empty() ? printer_.print(extent_of(row)) : range.end + " - " + range.begin,
        printer_.print(extent_of(column))};
    body_.line("simd::transpose({});", join(arguments));
  }

  LoopNest nest_;
  KernelParameters parameters_;
  Exprs values_;       // the consecutive elements that one trip of the innermost loop stores
  Exprs row_offsets_;  // their places, if they are in several rows instead
  Shape rows_;         // the extents of the loops that threads divide
  bool is_epilogue_ = false;
  bool transposes_ = false;
  Writer body_;
  CpuPrinter printer_{body_, parameters_};
  std::unordered_map<Expr, Range> ranges_;
  int versions_ = 1;
};

}  // namespace

void emit_cpu_kernel(const LoopNest& nest, const LaunchSite& site) {
  const bool may_interleave = nest.value.type() == kFloat32 && !nest.value->has_reduce;
  for (const LoopNest& part : in_whole_periods(nest, may_interleave ? kMostInterleaved : 0)) {
    if (is_empty(part)) continue;
    CpuSchedule schedule(
        part, CpuSchedule::constants_to_pass(part, &CpuSchedule::write_kernel, site.kernels));
    schedule.write_kernel();
    schedule.launch(site);
  }
}

std::string emit_cpu_epilogue(const LoopNest& nest, bool takes_sums, const LaunchSite& site) {
  CpuSchedule schedule(
      nest, CpuSchedule::constants_to_pass(nest, &CpuSchedule::write_epilogue, site.kernels));
  schedule.write_epilogue();
  return schedule.as_epilogue(takes_sums, site);
}

}  // namespace onnxc::codegen
