#include "codegen/cuda_teams.h"

#include <algorithm>
#include <bit>

#include "compiler/passes/gpu_reductions.h"
#include "onnxc/cuda/cluster_sizes.h"

namespace onnxc::codegen {

using namespace ir;

namespace {

bool is_short(Expr length) {
  return length.as_integer().value_or(INT64_MAX) <= kMaxTurns * kWarpSize;
}

// How many loads jump through memory when adjacent threads take adjacent values of `variable`.
int scattered_loads(Expr body, Expr variable) {
  return static_cast<int>(std::ranges::count_if(find_all(body, Kind::kLoad), [&](Expr load) {
    const Expr stride = stride_of(offset_of(load), variable);
    return stride && stride.as_integer() != 0 && stride.as_integer() != 1;
  }));
}

bool prefers_adjacent(const Teams& teams, Expr offset) {
  if (teams.rows.empty()) return true;
  int along = 0;
  int across = 0;
  for (const Expr reduction : teams.reductions) {
    along += scattered_loads(reduction->operands[0], reduction->operands.back());
    across += scattered_loads(reduction->operands[0], teams.rows.back());
  }
  if (!teams.columns.empty()) ++(is_contiguous(offset, teams.columns.back()) ? across : along);
  return along <= across;
}

}  // namespace

// Rows without columns have no results, and their reductions need not be valid.
Expr Teams::row_count() const { return count_of(rows) * min(count_of(columns), 1); }

Expr Teams::longest() const {
  Expr length = count_of(columns);
  for (const Expr reduction : reductions) {
    const Expr own = passes::length_of(reduction);
    length = max(length, is_host_scalar(own) ? own : Expr(static_cast<int64_t>(estimate(own))));
  }
  return length;
}

bool Teams::suits_warps() const {
  const auto is_short_sum = [](Expr reduction) { return is_short(passes::length_of(reduction)); };
  return adjacent && is_short(count_of(columns)) && std::ranges::all_of(reductions, is_short_sum);
}

int64_t Teams::holding_block_size() const {
  const auto is_known = [](Expr reduction) { return passes::length_of(reduction).is_constant(); };
  const int64_t length = longest().as_integer().value_or(INT64_MAX);
  if (!gain_by_holding() || !count_of(columns).is_constant() ||
      !std::ranges::all_of(reductions, is_known) || length > kMaxTurns * kMaxThreadsPerBlock) {
    return 0;
  }
  constexpr int64_t kUsualTurns = 16;
  return std::min<int64_t>(std::bit_ceil<uint64_t>(length) / kUsualTurns, kMaxThreadsPerBlock);
}

bool Teams::may_need_clusters() const {
  const auto can_be_held = [](Expr reduction) {
    return is_host_scalar(passes::length_of(reduction)) && size_of(reduction.type()) <= 4 &&
           variables_of(reduction).size() == 1;
  };
  const Interval lengths = longest()->bounds;
  return gain_by_holding() && std::ranges::all_of(reductions, can_be_held) &&
         lengths.high > cuda::kClusterBlockItems && lengths.low <= cuda::kMaxClusterItems;
}

std::optional<Teams> teams_for(const LoopNest& nest) {
  if (!proven(nest.condition)) return {};
  Teams teams{.reductions = passes::team_reductions(nest.value, nest.loops)};
  if (teams.reductions.empty()) return {};
  for (const Expr loop : nest.loops) {
    const auto uses_loop = [&](Expr reduction) { return depends_on(reduction, loop); };
    (std::ranges::any_of(teams.reductions, uses_loop) ? teams.rows : teams.columns).push_back(loop);
  }
  teams.adjacent = prefers_adjacent(teams, nest.offset);
  return teams;
}

Expr count_of(const Index& loops) { return product(extents_of(loops)); }

Exprs certain_loads(Expr body) {
  Exprs loads;
  walk_unconditional(body, [&](Expr part) {
    if (part->kind == Kind::kLoad) loads.push_back(part);
    return part->has_load && part->kind != Kind::kReduce;
  });
  return loads;
}

}  // namespace onnxc::codegen
