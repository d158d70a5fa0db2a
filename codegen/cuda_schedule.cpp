#include <algorithm>

#include "codegen/cuda_printer.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/planner/transfers.h"

// Spreads a loop nest over GPU threads in one of three ways: a team of threads per row when it has
// long reductions, a pack of neighbouring elements per thread when it is large and streams through
// memory, and otherwise an element per thread.
namespace onnxc::codegen {

using namespace ir;

namespace {

constexpr int kThreadsPerBlock = 256;
constexpr int64_t kAccessBytes = 16;
// Below this, latency decides, and more threads are better than wider ones.
constexpr int64_t kMinPackedElements = 1 << 16;
// With this many results, a thread for each fills the GPU.
constexpr int64_t kPlentyOfRows = 1 << 17;

// In a transpose, a thread takes a pack from each of a few rows, and loads in packs across them.
// Threads go tile by tile, so that a block reads and writes long runs of memory.
constexpr int64_t kRowsPerThread = 4;
constexpr int64_t kTileHeight = 32;  // in threads
constexpr int64_t kTileWidth = 8;    // so that a warp stores whole cache lines
constexpr int64_t kMinTransposed = 32;

// The outer loop along which a load runs through memory, when the innermost loop jumps through it.
Expr transposed_loop(const LoopNest& nest) {
  for (const Expr load : find_all(nest.value, Kind::kLoad)) {
    if (const Expr loop = ir::transposed_loop(load, nest.loops, kMinTransposed)) return loop;
  }
  return {};
}

// The loads that every evaluation of `body` makes, and that run along memory with `variable`.
Exprs streaming_loads(Expr body, Expr variable) {
  Exprs loads = certain_loads(body);
  std::erase_if(loads, [&](Expr load) { return !is_contiguous(offset_of(load), variable); });
  return loads;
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
    printer_.store_by_threads(nest_, "cuda::for_each_thread");
    launch_threads(count_of(nest_.loops));
  }

  void launch(const std::string& shape, int64_t max_threads) {
    parameters_.define(body_.str(), text("{}", max_threads), site_).launch(shape, site_);
  }

  void launch_threads(Expr count) {
    launch(text("device.threads_for({})", site_.caller.print(count)), kThreadsPerBlock);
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
    if (!is_contiguous(nest_.offset, inner) || (is_ragged && estimate(extent) < 4.0 * size)) {
      return false;
    }
    Index outer = subrange(nest_.loops, 0, static_cast<int>(nest_.loops.size()) - 1);
    const Expr packs = ceil_div(extent, size);
    const Expr across = loads.empty() ? transposed_loop(nest_) : Expr();
    if (across) std::erase(outer, across);
    const Expr count = count_of(outer) * (across ? tiled_count(across, packs) : packs);
    printer_.for_each("cuda::for_each_thread", printer_.print(count), [&](const std::string& item) {
      const std::string pack = across ? enter_tile(item, across, packs, outer.empty())
                                      : printer_.split_off(item, packs, outer.empty());
      body_.line("const int64_t first = {} * {};", pack, size);
      printer_.bind_position(item, outer);
      body_.line("const int count = {};", part_from("first", extent, size));
      across ? write_transposed(across, size) : write_pack(loads, {}, size);
    });
    launch_threads(count);
    return true;
  }

  // How many of the `size` positions from `first`, a multiple of it, lie within `extent`.
  std::string part_from(const char* first, Expr extent, int64_t size) {
    if (proven(eq(floor_mod(extent, size), 0))) return text("{}", size);
    return text("scalar::min<int64_t>({}, {} - {})", size, printer_.print(extent), first);
  }

  static Expr tiles_down(Expr across) {
    return ceil_div(extent_of(across), kTileHeight * kRowsPerThread);
  }
  static Expr tiled_count(Expr across, Expr packs) {
    return tiles_down(across) * ceil_div(packs, kTileWidth) * (kTileHeight * kTileWidth);
  }

  // Takes a place in a tile, and the tile's own, off `item`. Declares the thread's `height` rows
  // from `top` on, and returns the pack.
  std::string enter_tile(const std::string& item, Expr across, Expr packs, bool is_outermost) {
    const std::string pack = printer_.split_off(item, kTileWidth, false);
    const std::string row = printer_.split_off(item, kTileHeight, false);
    const std::string down = printer_.split_off(item, tiles_down(across), false);
    const std::string right = printer_.split_off(item, ceil_div(packs, kTileWidth), is_outermost);
    body_.line("const int64_t pack = {} * {} + {};", right, kTileWidth, pack);
    body_.line("const int64_t top = ({} * {} + {}) * {};", down, kTileHeight, row, kRowsPerThread);
    const std::string pack_count = printer_.print(packs);
    body_.line("if (pack >= {} || top >= {}) return;", pack_count,
               printer_.print(extent_of(across)));
    body_.line("const int height = {};", part_from("top", extent_of(across), kRowsPerThread));
    return "pack";
  }

  // Writes an unrolled loop over `size` positions of the innermost loop, of which `count` differ.
  void for_each_in_pack(int64_t size, FunctionRef<void()> write_body) {
    body_.line("#pragma unroll");
    const auto braces = body_.open(text("for (int k = 0; k < {}; ++k)", size));
    const ExprPrinter::NameScope scope(printer_);
    printer_.bind(nest_.loops.back(), "(first + min(k, count - 1))");
    write_body();
  }

  std::string offset_at(Expr offset, Expr variable, const char* position) {
    const ExprPrinter::NameScope scope(printer_);
    printer_.bind(variable, position);
    return printer_.print(offset);
  }

  void write_transposed(Expr across, int64_t size) {
    const Exprs columns = streaming_loads(nest_.value, across);
    for (size_t n = 0; n < columns.size(); ++n) {
      const std::string pack =
          text("cuda::Pack<{}, {}>", cpp_type(columns[n].type()), kRowsPerThread);
      body_.line("{} columns{}[{}];", pack, n, size);
      for_each_in_pack(size, [&] {
        const std::string offset = offset_at(offset_of(columns[n]), across, "top");
        body_.line("columns{}[k] = {}::load(&{}[{}], height);", n, pack,
                   parameters_.tensor(columns[n]->value), offset);
      });
    }
    body_.line("#pragma unroll");
    const auto braces = body_.open(text("for (int row = 0; row < {}; ++row)", kRowsPerThread));
    const ExprPrinter::NameScope scope(printer_);
    body_.line("if (row >= height) break;");
    printer_.bind(across, "(top + row)");
    write_pack({}, columns, size);
  }

  // Computes the `count` elements from position `first` of the innermost loop.
  void write_pack(const Exprs& loads, const Exprs& columns, int64_t size) {
    const Expr inner = nest_.loops.back();
    printer_.hoist(nest_.offset, true);
    if (columns.empty()) printer_.hoist(nest_.value, true);
    for (size_t n = 0; n < loads.size(); ++n) {
      const std::string offset = offset_at(offset_of(loads[n]), inner, "first");
      body_.line("const auto pack{} = cuda::Pack<{}, {}>::load(&{}[{}], count);", n,
                 cpp_type(loads[n].type()), size, parameters_.tensor(loads[n]->value), offset);
    }
    body_.line("cuda::Pack<{}, {}> result;", cpp_type(nest_.output->type), size);
    for_each_in_pack(size, [&] {
      for (size_t n = 0; n < loads.size(); ++n) printer_.bind(loads[n], text("pack{}.items[k]", n));
      for (size_t n = 0; n < columns.size(); ++n) {
        printer_.bind(columns[n], text("columns{}[k].items[row]", n));
      }
      const std::string value = printer_.print(nest_.value);
      body_.line("result.items[k] = {};", value);
    });
    const std::string offset = offset_at(nest_.offset, inner, "first");
    body_.line("result.store(&out[{}], count);", offset);
  }

  bool emit_teams() {
    std::optional<Teams> teams = teams_for(nest_);
    if (!teams || (teams->only_add_threads() && teams->row_count()->bounds.low >= kPlentyOfRows)) {
      return false;
    }
    if (teams->suits_warps()) {
      body_.line("const cuda::WarpTeam team;");
      printer_.store_by_teams(nest_, *teams);
      launch_threads(teams->row_count() * kWarpSize);
      return true;
    }
    const std::string rows = site_.caller.print(teams->row_count());
    teams->block_size = teams->holding_block_size();
    if (const int size = static_cast<int>(teams->block_size); size > 0) {
      body_.line("const cuda::FixedTeam<{}> team;", size);
      printer_.store_by_teams(nest_, *teams);
      launch(text("device.blocks_for({}, {})", rows, size), size);
      return true;
    }
    const std::string length = site_.caller.print(teams->longest());
    if (!teams->may_need_clusters()) {
      emit_open_teams(*teams, rows, length);
      return true;
    }
    Schedule(nest_, site_).emit_clusters(*teams, rows, length);
    const auto braces = site_.caller.writer().open("else");
    const ExprPrinter::NameScope scope(site_.caller);
    emit_open_teams(*teams, rows, length);
    return true;
  }

  void emit_open_teams(const Teams& teams, const std::string& rows, const std::string& length) {
    body_.line("const cuda::Team<{}> team;", teams.adjacent);
    printer_.store_by_teams(nest_, teams);
    launch(text("device.teams_for({}, {}, {})", rows, length, teams.adjacent), kMaxThreadsPerBlock);
  }

  // Writes an `if` for when the rows and the GPU allow that.
  void emit_clusters(Teams teams, const std::string& rows, const std::string& length) {
    teams.are_clusters = true;
    body_.line("cuda::ClusterTeam team;");
    printer_.store_by_teams(nest_, teams);
    const DefinedKernel kernel =
        parameters_.define(body_.str(), "cuda::kClusterBlockThreads, 2", site_);
    const auto braces = site_.caller.writer().open(
        text("if (const auto clusters = device.clusters_for({}, {}, {}); clusters.cluster > 1)",
             kernel.name, rows, length));
    kernel.launch("clusters", site_);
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
