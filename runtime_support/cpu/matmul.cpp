#include "onnxc/cpu/matmul.h"

#include "cpu/blocking.h"
#include "cpu/unpacked.h"

namespace onnxc::cpu {

void matmul(Context& host, const MatMul& p) {
  // A shallow b is packed several strips at a time, as many as the first-level cache holds.
  constexpr int64_t kNearWords = 6 * 1024;
  const int64_t width =
      kStrip *
      std::max<int64_t>(p.rows > kMaxBlockRows ? kNearWords / (kStrip * (p.depth + 1)) : 1, 1);
  const ThreadScratch scratch(host, p.depth * std::min(width, round_up(p.columns, kPanel)));
  // Each block packs b anew, so blocks are as tall as they can be.
  const Partition partition{p.batches[0] * p.batches[1], p.rows, p.columns, p.depth,
                            even_rows(p.rows, kMaxBlockRows)};
  for_each_part(host, partition, [&](const Part& part) {
    const int64_t outer = part.batch / p.batches[1];
    const int64_t inner = part.batch % p.batches[1];
    const float* a = matrix_at(p.a, outer, inner) + part.row * p.a.strides[2];
    const Matrix b{matrix_at(p.b, outer, inner), p.depth, p.columns, p.b.strides[2],
                   p.b.strides[3]};
    const int64_t row = part.batch * p.rows + part.row;
    // Computes `spare` columns before those too.
    const auto multiply = [&](int64_t column, int64_t columns, int64_t spare) {
      RightOperand(b.slice(column - spare, spare + columns), part.rows, scratch.mine())
          .multiply(a, p.a.strides[2], part.rows, result_of(p, p.columns).at(row, column - spare));
      p.epilogue(row, row + part.rows, column, column + columns);
    };
    int64_t end = part.column + part.columns;
    // A few rows read whole panels in place. So a ragged end comes first, and reaches back.
    if (part.rows <= kThin && b.column_stride == 1 && part.columns > width && end % kPanel != 0) {
      const int64_t rest = part.columns % width;
      end -= rest;
      multiply(end, rest, kPanel - rest % kPanel);
    }
    for (int64_t column = part.column; column < end; column += width) {
      multiply(column, std::min(width, end - column), 0);
    }
  });
}

}  // namespace onnxc::cpu
