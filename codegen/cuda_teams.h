#pragma once

#include <optional>

#include "codegen/kernel.h"

namespace onnxc::codegen {

inline constexpr int64_t kWarpSize = 32;
inline constexpr int64_t kMaxThreadsPerBlock = 1024;
inline constexpr int64_t kMaxTurns = 32;  // of a thread through a row that is held in registers

// A loop nest as rows, each of which a team of threads reduces and then writes.
struct Teams {
  ir::Exprs reductions;  // inner ones first
  ir::Index rows;        // the loops that they depend on
  ir::Index columns;     // the other loops
  bool adjacent;         // a warp reads more neighbouring memory along one row than across several
  int64_t block_size = 0;  // of the block that takes each row, if that is fixed
  bool are_clusters = false;

  ir::Expr row_count() const;
  // The most items that a team goes through at once, as the host can tell it.
  ir::Expr longest() const;
  // Whether a warp should take each row, whatever their number.
  bool suits_warps() const;
  // The threads of a block that can hold a row for its several passes. 0 if none can, or need.
  int64_t holding_block_size() const;
  // Whether rows may be so long that it takes a cluster of blocks to hold them.
  bool may_need_clusters() const;
  // Whether teams gain nothing but more threads than a thread per result would give.
  bool only_add_threads() const { return !adjacent && columns.empty(); }
  bool gain_by_holding() const { return adjacent && (!columns.empty() || reductions.size() > 1); }
};

// Null for a nest with no reduction that is worth sharing.
std::optional<Teams> teams_for(const LoopNest& nest);

// How many trips some nested loops make.
ir::Expr count_of(const ir::Index& loops);

// The loads that every evaluation of `body` makes, outside its reductions.
ir::Exprs certain_loads(ir::Expr body);

}  // namespace onnxc::codegen
