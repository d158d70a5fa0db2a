// GatherBlockQuantized, which ONNX Runtime's quantiser writes for embeddings. It dequantises only
// what it gathers, and an index out of range gives zeros. No schema has checked its inputs.

#include "compiler/frontend/extensions.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// A tensor whose bytes each hold `per_byte` fields of its last axis, lowest first.
struct Fields {
  Tensor stored;
  int64_t per_byte;

  Shape stored_shape(const Shape& shape) const {
    return with(shape, stored.rank() - 1, ceil_div(shape.back(), per_byte));
  }

  Expr operator()(const Index& i) const {
    if (per_byte == 1) return cast(stored(i), kFloat32);
    const int64_t bits = 8 / per_byte;
    const Expr byte = stored(with(i, stored.rank() - 1, i.back() / per_byte));
    const Expr field =
        apply(Primitive::kShiftRight, byte, cast(i.back() % per_byte * bits, kUInt8));
    return cast(apply(Primitive::kBitAnd, field, cast(Expr((1 << bits) - 1), kUInt8)), kFloat32);
  }
};

void check_inputs(const Tensors& inputs) {
  if (inputs.size() < 3 || inputs.size() > 4)
    refuse("it has {} inputs, expected 3 or 4", inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k] ? inputs[k]->is_sequence : k < 3) refuse("input {} is not a tensor", k);
  }
  const Type type = inputs[0].type();
  if (is_float(type) ? bit_width(type) > 8 : type != kUInt8 && type != kUInt4 && type != kInt4) {
    refuse("data is {}, expected uint8, 4-bit integers or floats of at most 8 bits", type);
  }
  if (inputs[1].type() != kInt32 && inputs[1].type() != kInt64) {
    refuse("indices is {}, expected int32 or int64", inputs[1].type());
  }
  if (!is_float(inputs[2].type())) refuse("scales is {}, expected a float type", inputs[2].type());
  if (inputs.size() == 4 && inputs[3] && inputs[3].type() != type) {
    refuse("zero_points is {}, expected {}", inputs[3].type(), type);
  }
}

void gather_block_quantized(Op& op) {
  check_inputs(op.inputs());
  const Tensor indices = op.input(1);
  const Tensor scales = op.input(2);
  const Type type = op.input(0).type();
  const int rank = op.input(0).rank();
  const int axis = normalize_axis(op.integer_or("gather_axis", 0), rank);
  const int blocked = normalize_axis(op.integer_or("quantize_axis", 1), rank);
  const int64_t bits = op.integer_or("bits", 4);
  if (type == kUInt8 && bits != 2 && bits != 4 && bits != 8)
    refuse("bits is {}, expected 2, 4 or 8", bits);
  const Fields data{op.input(0), type == kUInt8 ? 8 / bits : 1};
  const Fields zero_points{op.input(3), data.per_byte};
  const Shape table = with(data.stored.shape(), rank - 1, data.stored.dim(-1) * data.per_byte);

  const int64_t block_size = op.integer_or("block_size", 128);
  if (block_size < 0 || block_size > kMaxSize) refuse("block_size is {}", block_size);
  const Shape blocks =
      with(table, blocked, block_size == 0 ? 1 : ceil_div(table[blocked], block_size));
  require_rank(scales, rank, "scales");
  require_broadcast(scales.shape(), blocks, "scales");
  if (zero_points.stored) {
    require_shape(zero_points.stored, zero_points.stored_shape(blocks), "zero_points");
  }

  const int after = axis + indices.rank();
  const Shape shape =
      joined(joined(subrange(table, 0, axis), indices.shape()), subrange(table, axis + 1, rank));
  op.set_output(compute(shape, scales.type(), [&](const Index& i) {
    const Expr index = cast(indices(subrange(i, axis, after)), kInt64);
    const Expr position = clamp(select(index < 0, index + table[axis], index), 0, table[axis] - 1);
    const Index at = joined(joined(subrange(i, 0, axis), {position}),
                            subrange(i, after, static_cast<int>(i.size())));
    const Index block = with(at, blocked, block_size == 0 ? 0 : at[blocked] / block_size);
    const Expr middle = type == kUInt8 ? 1 << (bits - 1) : 0;
    const Expr steps = data(at) - (zero_points.stored ? zero_points(block) : middle);
    const Expr value = steps * cast(broadcast_load(scales, block, blocks), kFloat32);
    return select(index >= -table[axis] && index < table[axis], value, 0);
  }));
}

const Family kQuantizedGather([](KernelTable& table) {
  table.add("GatherBlockQuantized", {1}, gather_block_quantized, kMicrosoftDomain);
});

}  // namespace
}  // namespace onnxc::frontend
