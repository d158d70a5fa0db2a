#include "cpu/blocking.h"
#include "cpu/paired.h"
#include "onnxc/cpu/matmul.h"

namespace onnxc::cpu {

void packed_matmul(Context& host, const PackedMatMul& p) {
  const Partition partition{1, p.rows, p.columns, p.depth, block_rows(p.rows, p.columns, p.depth)};
  const ThreadScratch scratch(host, pairing_scratch(p.balance, partition.block_rows, p.depth));
  for_each_part(host, partition, [&](const Part& part) {
    const Block<float> block{
        .rows = part.rows,
        .columns = part.columns,
        .depth = p.depth,
        .a = {p.a.data + part.row * p.a.strides[0], p.a.strides[0]},
        .b = {.data = p.b + part.column * p.depth, .panel_stride = p.depth * kPanel, .cold = true},
        .result = result_of(p, p.columns).at(part.row, part.column)};
    multiply_floats(block, {p.balance, p.columns, p.depth, part.column}, scratch.mine(), p.epilogue,
                    part.row, part.column);
  });
}

}  // namespace onnxc::cpu
