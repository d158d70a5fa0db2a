#include "codegen/cpu_printer.h"

#include <algorithm>

#include "codegen/lanes.h"
#include "codegen/vector_printer.h"

namespace onnxc::codegen {

using namespace ir;

// Sums this long use several accumulators, which hides latency and loses less precision.
constexpr double kLongReduction = 64;

bool walks_memory(Expr body, Expr variable) {
  return std::ranges::any_of(find_all(body, Kind::kLoad),
                             [&](Expr load) { return is_contiguous(offset_of(load), variable); });
}

bool runs_along_lanes(Expr reduction) {
  const Expr inner = reduction->operands.back();
  return estimate(extent_of(inner)) >= 8 && walks_memory(reduction->operands[0], inner) &&
         reduction.type() == kFloat32 && worth_vectorizing(reduction->operands[0], inner);
}

Type CpuPrinter::accumulator_type(Expr reduction) const {
  const bool is_long_sum = reduction.type() == kFloat32 &&
                           reduction->primitive == Primitive::kAdd &&
                           trips_of(reduction) >= kLongReduction;
  return is_long_sum ? kFloat64 : reduction.type();
}

std::string CpuPrinter::print_reduction(Expr reduction) {
  if (!runs_along_lanes(reduction)) return ExprPrinter::print_reduction(reduction);
  uses_vectors = true;
  Index outer = variables_of(reduction);
  const Expr inner = outer.back();
  outer.pop_back();
  const int unroll = estimate(extent_of(inner)) >= kLongReduction ? 4 : 1;
  const std::string totals = declare_totals(*this, reduction, unroll);
  reduction_loops(reduction, outer, 0, [&] {
    vector_loop(*this, {inner, "0", name(extent_of(inner)), may_have_tail(inner), unroll},
                [&](VectorPrinter& lanes, const std::string& place) {
                  if (reduction == keeping) {
                    lanes.name(reduction->operands[0]);
                    lanes.store(address(kept_term->value, offset_of(kept_term)),
                                reduction->operands[0]);
                  }
                  const std::string total = text("{}[{}]", totals, place);
                  writer().line("{} = {};", total, lanes.accumulate(reduction, total));
                });
  });
  const char* combine = info(reduction->primitive).name;
  std::string total = totals + "[0]";
  for (int k = 1; k < unroll; ++k) total = text("simd::{}({}, {}[{}])", combine, total, totals, k);
  return text("simd::reduce_{}({})", combine, total);
}

}  // namespace onnxc::codegen
