#include <algorithm>
#include <unordered_set>

#include "codegen/cuda_printer.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/passes/gpu_reductions.h"
#include "compiler/planner/transfers.h"

// Spreads a loop nest over GPU threads in one of three ways: a team of threads per row when it has
// long reductions, a pack of neighbouring elements per thread when it is large and streams through
// memory, and otherwise an element per thread.
namespace onnxc::codegen {

using namespace ir;

namespace {

constexpr int kThreadsPerBlock = 256;
constexpr int kMaxThreadsPerBlock = 1024;
constexpr int64_t kAccessBytes = 16;
// Below this, latency decides, and more threads are better than wider ones.
constexpr int64_t kMinPackedElements = 1 << 16;
// With this many results, a thread for each fills the GPU.
constexpr int64_t kPlentyOfRows = 1 << 17;

Expr count_of(const Index& loops) { return product(extents_of(loops)); }

bool has_unit_stride(Expr offset, Expr variable) {
  const Expr stride = stride_of(offset, variable);
  return stride && stride.as_integer() == 1;
}

// The loads that every evaluation of `body` makes, and that run along memory with `variable`.
Exprs streaming_loads(Expr body, Expr variable) {
  Exprs loads;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, Expr part) -> void {
    if (!part->has_load || !seen.insert(part).second) return;
    if (part->kind == Kind::kLoad && has_unit_stride(offset_of(part), variable)) {
      loads.push_back(part);
    } else if (part->kind == Kind::kSelect) {
      self(self, part->operands[0]);
    } else {
      for (const Expr operand : part->operands) self(self, operand);
    }
  };
  visit(visit, body);
  return loads;
}

// How many loads jump through memory when adjacent threads take adjacent values of `variable`.
int scattered_loads(Expr body, Expr variable) {
  return static_cast<int>(std::ranges::count_if(find_all(body, Kind::kLoad), [&](Expr load) {
    const Expr stride = stride_of(offset_of(load), variable);
    return stride && stride.as_integer() != 0 && stride.as_integer() != 1;
  }));
}

class Schedule {
 public:
  Schedule(const LoopNest& nest, const LaunchSite& site)
      : nest_(nest), site_(site), parameters_(nest.output), printer_(body_, parameters_) {
    for (const Expr each : {nest.condition, nest.offset, nest.value}) printer_.will_print(each);
  }

  void emit() {
    if (!emit_copy() && !emit_teams() && !emit_packs()) emit_elements();
  }

 private:
  // An input that is only reshaped needs no kernel. Between kernels one is faster than a copy,
  // since it can start before its predecessor ends.
  bool emit_copy() {
    const Expr position = flatten(nest_.loops, extents_of(nest_.loops));
    if (nest_.value->kind != Kind::kLoad || !nest_.independent || nest_.offset != position ||
        offset_of(nest_.value) != position ||
        planner::storage_of(nest_.value->value)->producer != nullptr) {
      return false;
    }
    Environment& names = site_.caller.environment();
    const std::string bytes =
        site_.caller.print(count_of(nest_.loops) * size_of(nest_.output->type));
    site_.caller.writer().line("device.copy({}, {}, {});", names.tensor(nest_.output),
                               names.tensor(nest_.value->value), bytes);
    return true;
  }

  void emit_elements() {
    for_each_thread(count_of(nest_.loops), [&](const std::string& item) {
      printer_.bind_position(item, nest_.loops);
      printer_.store(nest_);
    });
  }

  void for_each_thread(Expr count, FunctionRef<void(const std::string&)> body) {
    printer_.for_each("cuda::for_each_thread", count, body);
    parameters_.launch(body_.str(), text("device.threads_for({})", site_.caller.print(count)),
                       kThreadsPerBlock, site_);
  }

  bool emit_packs() {
    if (nest_.loops.empty() || nest_.combine || !proven(nest_.condition) ||
        nest_.value->has_reduce || count_of(nest_.loops)->bounds.high < kMinPackedElements) {
      return false;
    }
    const Expr inner = nest_.loops.back();
    const Exprs loads = streaming_loads(nest_.value, inner);
    int64_t widest =
        std::max<int64_t>(size_of(nest_.output->type), loads == Exprs{nest_.value} ? 1 : 2);
    for (const Expr load : loads) widest = std::max(widest, size_of(load.type()));
    const int64_t size = kAccessBytes / widest;
    const Expr extent = extent_of(inner);
    const bool is_ragged = !proven(eq(floor_mod(extent, size), 0));
    if (!has_unit_stride(nest_.offset, inner) || (is_ragged && estimate(extent) < 4.0 * size)) {
      return false;
    }
    const Index outer = subrange(nest_.loops, 0, static_cast<int>(nest_.loops.size()) - 1);
    const Expr packs = ceil_div(extent, size);
    for_each_thread(count_of(outer) * packs, [&](const std::string& item) {
      body_.line("const int64_t first = {} * {};", printer_.split_off(item, packs, outer.empty()),
                 size);
      printer_.bind_position(item, outer);
      const std::string rest =
          text("scalar::min<int64_t>({}, {} - first)", size, printer_.print(extent));
      body_.line("const int count = {};", is_ragged ? rest : text("{}", size));
      write_pack(loads, size);
    });
    return true;
  }

  // Computes the `count` elements from position `first` of the innermost loop.
  void write_pack(const Exprs& loads, int64_t size) {
    const Expr inner = nest_.loops.back();
    printer_.hoist(nest_.offset, true);
    printer_.hoist(nest_.value, true);
    const auto offset_of_first = [&](Expr offset) {
      const ExprPrinter::NameScope scope(printer_);
      printer_.bind(inner, "first");
      return printer_.print(offset);
    };
    for (size_t k = 0; k < loads.size(); ++k) {
      const std::string offset = offset_of_first(offset_of(loads[k]));
      body_.line("const auto pack{} = cuda::Pack<{}, {}>::load(&{}[{}], count);", k,
                 cpp_type(loads[k].type()), size, parameters_.tensor(loads[k]->value), offset);
    }
    body_.line("cuda::Pack<{}, {}> result;", cpp_type(nest_.output->type), size);
    body_.line("#pragma unroll");
    {
      const auto braces = body_.open(text("for (int k = 0; k < {}; ++k)", size));
      const ExprPrinter::NameScope scope(printer_);
      printer_.bind(inner, "(first + min(k, count - 1))");
      for (size_t k = 0; k < loads.size(); ++k) printer_.bind(loads[k], text("pack{}.items[k]", k));
      const std::string value = printer_.print(nest_.value);
      body_.line("result.items[k] = {};", value);
    }
    const std::string offset = offset_of_first(nest_.offset);
    body_.line("result.store(&out[{}], count);", offset);
  }

  bool emit_teams() {
    if (!proven(nest_.condition)) return false;
    const Exprs reductions = passes::team_reductions(nest_.value, nest_.loops);
    if (reductions.empty()) return false;
    Index rows;
    Index columns;
    for (const Expr loop : nest_.loops) {
      const auto uses_loop = [&](Expr reduction) { return depends_on(reduction, loop); };
      (std::ranges::any_of(reductions, uses_loop) ? rows : columns).push_back(loop);
    }
    const bool adjacent = prefers_adjacent(reductions, rows, columns);
    if (!adjacent && columns.empty() && count_of(rows)->bounds.low >= kPlentyOfRows) return false;

    body_.line("const cuda::Team<{}> team;", adjacent);
    const auto write_row = [&](const std::string& row) {
      printer_.bind_position(row, rows);
      for (const Expr reduction : reductions) printer_.name_with_team(reduction);
      write_columns(columns);
    };
    // Rows without columns have no results, and their reductions need not be valid.
    const Expr row_count = count_of(rows) * min(count_of(columns), 1);
    printer_.for_each("team.for_each_row", row_count, write_row, ", bool is_own");
    const std::string shape = text("device.teams_for({}, {}, {})", site_.caller.print(row_count),
                                   site_.caller.print(longest(reductions, columns)), adjacent);
    parameters_.launch(body_.str(), shape, kMaxThreadsPerBlock, site_);
    return true;
  }

  void write_columns(const Index& columns) {
    body_.line("if (!is_own{}) return;", columns.empty() ? " || !team.is_leader()" : "");
    if (columns.empty()) return printer_.store(nest_);
    printer_.hoist(nest_.value, true);
    printer_.for_each("team.for_each", count_of(columns), [&](const std::string& item) {
      printer_.bind_position(item, columns);
      printer_.store(nest_);
    });
  }

  // Whether a warp reads more neighbouring memory along one row than across several.
  bool prefers_adjacent(const Exprs& reductions, const Index& rows, const Index& columns) const {
    if (rows.empty()) return true;
    int along = 0;
    int across = 0;
    for (const Expr reduction : reductions) {
      along += scattered_loads(reduction->operands[0], reduction->operands.back());
      across += scattered_loads(reduction->operands[0], rows.back());
    }
    if (!columns.empty()) ++(has_unit_stride(nest_.offset, columns.back()) ? across : along);
    return along <= across;
  }

  // The most items that a team goes through at once, as the host can tell it.
  static Expr longest(const Exprs& reductions, const Index& columns) {
    Expr length = count_of(columns);
    for (const Expr reduction : reductions) {
      const Expr own = passes::length_of(reduction);
      length = max(length, is_host_scalar(own) ? own : Expr(static_cast<int64_t>(estimate(own))));
    }
    return length;
  }

  const LoopNest& nest_;
  const LaunchSite& site_;
  Writer body_;
  CudaParameters parameters_;
  CudaPrinter printer_;
};

}  // namespace

void emit_cuda_kernel(const LoopNest& nest, const LaunchSite& site) { Schedule(nest, site).emit(); }

}  // namespace onnxc::codegen
