// Attention and RotaryEmbedding. Shapes use B for the batch, H for heads, S for queries, T for keys
// and D for the size of a head.

#include <cmath>

#include "compiler/dense/dense.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// [B, H, S, D], from itself or from [B, S, H * D].
Tensor split_heads(Op& op, Tensor x, const std::string& name, const std::string& heads_attribute) {
  const int64_t heads = op.integer_or(heads_attribute, 0);
  if (x.rank() == 4) {
    if (heads != 0) require_equal(x.dim(1), heads, "the number of heads of " + name);
    return x;
  }
  if (x.rank() != 3) refuse("{} has rank {}, expected 3 or 4", name, x.rank());
  if (heads < 1) refuse("{} has rank 3, so {} must be positive", name, heads_attribute);
  require(eq(x.dim(2) % heads, 0), "the width of " + name + ", {}, does not split into {} heads",
          {x.dim(2), heads});
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

// [B, H, S, D] in the layout and type of the first input.
Tensor merge_heads(Op& op, Tensor y) {
  y = cast(y, op.input(0).type());
  if (op.input(0).rank() == 4) return y;
  return reshape(transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
}

Tensor with_past(Tensor past, Tensor x, const std::string& name) {
  if (!past) return x;
  require_rank(past, 4, name);
  return concat({past, x}, 2);
}

// The mask with rank 4. Its last axis may be shorter than that of the scores.
Tensor read_mask(Op& op, const Shape& scores) {
  const Tensor given = op.input(3);
  if (!given) return given;
  if (given.rank() > 4) refuse("attn_mask has rank {}, expected at most 4", given.rank());
  const Tensor mask = reshape(given, joined(Shape(4 - given.rank(), 1), given.shape()));
  const bool may_be_short = op.version() >= 24 && given.rank() > 0;
  require_broadcast(may_be_short ? with(mask.shape(), 3, 1) : mask.shape(), scores, "attn_mask");
  if (!may_be_short) return broadcast_to(mask, with(mask.shape(), 3, scores[3]));
  require(mask.dim(3) <= scores[3], "attn_mask covers {} keys, but there are {}",
          {mask.dim(3), scores[3]});
  return mask;
}

// What masking adds to the scores, with extent 1 along each axis where it is the same; or null.
Tensor masking_bias(Op& op, const Shape& scores, Type type) {
  const bool is_causal = op.flag("is_causal");
  const Tensor mask = read_mask(op, scores);
  const Tensor lengths = op.input(6);
  if (!mask && !is_causal && !lengths) return nullptr;
  Shape shape = with(mask ? mask.shape() : Shape(4, 1), 3, scores[3]);
  if (is_causal) shape[2] = scores[2];
  if (lengths) {
    require_shape(lengths, {scores[0]}, "nonpad_kv_seqlen");
    shape[0] = scores[0];
  }
  const Expr past = op.has_input(4) ? op.input(4).dim(2) : Expr(0);
  return compute(shape, type, [&](const Index& i) {
    Expr bias = zero_of(type);
    if (mask) {
      const Expr element = broadcast_load(mask, i, with(shape, 3, mask.dim(3)));
      bias = mask.type() == kBool ? select(element, bias, lowest(type)) : cast(element, type);
      bias = select(i[3] < mask.dim(3), bias, lowest(type));
    }
    if (is_causal) bias = select(i[3] <= i[2] + past, bias, lowest(type));
    if (lengths) bias = select(i[3] < lengths(i[0]), bias, lowest(type));
    return bias;
  });
}

// The query heads that share a key head become more queries of that head, so that keys and values
// are not copied.
struct HeadGroups {
  Expr key_heads;
  Expr size;
  Expr queries;

  // [B, H, S, X] -> [B, key_heads, size * S, X]
  Tensor fold(Tensor x) const {
    return reshape(x, {x.dim(0), key_heads, size * queries, x.dim(3)});
  }
  Tensor unfold(Tensor x) const {
    return reshape(x, {x.dim(0), key_heads * size, queries, x.dim(3)});
  }
  // Keeps extents of 1 where it can.
  Tensor fold_bias(Tensor bias) const {
    if (size == Expr(1)) return bias;
    const bool is_shared = bias.dim(1) == Expr(1);
    if (is_shared && bias.dim(2) == Expr(1)) return bias;
    const HeadGroups groups{is_shared ? 1 : key_heads, size, queries};
    return groups.fold(
        broadcast_to(bias, {bias.dim(0), groups.key_heads * size, queries, bias.dim(3)}));
  }
};

void set_scale(Op& op, dense::Attention& attention) {
  const Tensor q = attention.q;
  if (op.has("scale")) {
    attention.scale = op.real("scale");
  } else if (const auto size = q.dim(3).as_real()) {
    attention.scale = 1 / std::sqrt(*size);
  } else {
    attention.q = map(q, q.type(), [&](Expr x) { return x / sqrt(cast(q.dim(3), q.type())); });
  }
}

// The result, after the four stages of the scores that qk_matmul_output_mode chooses from.
std::array<Tensor, 5> attend_in_stages(const dense::Attention& attention, double softcap) {
  const Type type = attention.q.type();
  const Tensor scaled = map(dense::matmul(attention.q, transpose(attention.k, {0, 1, 3, 2})), type,
                            [&](Expr score) { return score * attention.scale; });
  const Tensor capped = map(scaled, type, [&](Expr score) {
    return softcap > 0 ? tanh(score / softcap) * softcap : score;
  });
  const auto add = [](Expr score, Expr bias) { return score + bias; };
  const Tensor masked = attention.bias ? map(capped, attention.bias, type, add) : capped;
  Tensor weights = dense::softmax(masked, 3);
  if (attention.zeroes_nan_rows) {
    weights = map(weights, type, [](Expr weight) { return select(ne(weight, weight), 0, weight); });
  }
  return {scaled, capped, masked, weights, dense::matmul(weights, attention.v)};
}

Tensor attend(Op& op, const dense::Attention& attention, const HeadGroups& groups) {
  const double softcap = op.real("softcap");
  const int64_t mode = op.integer("qk_matmul_output_mode");
  if (mode < 0 || mode > 3) refuse("qk_matmul_output_mode is {}, expected 0 to 3", mode);
  if (softcap <= 0 && !op.has_output(3)) return transpose(dense::build(attention), {0, 2, 1, 3});
  const std::array<Tensor, 5> stages = attend_in_stages(attention, softcap);
  op.set_output(3, cast(groups.unfold(stages[mode]), op.input(0).type()));
  return stages.back();
}

void lower_attention(Op& op) {
  if (op.has_input(4) != op.has_input(5)) refuse("past_key and past_value must come together");
  const Tensor q = split_heads(op, op.input(0), "Q", "q_num_heads");
  const Tensor k =
      with_past(op.input(4), split_heads(op, op.input(1), "K", "kv_num_heads"), "past_key");
  const Tensor v =
      with_past(op.input(5), split_heads(op, op.input(2), "V", "kv_num_heads"), "past_value");
  require_shape(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}, "K by heads");
  require_shape(v, with(k.shape(), 3, v.dim(3)), "V by heads");
  require(k.dim(1) > 0 && eq(q.dim(1) % k.dim(1), 0),
          "{} query heads cannot share {} key heads evenly", {q.dim(1), k.dim(1)});
  op.set_output(1, k);
  op.set_output(2, v);

  const bool in_double = q.type() == kFloat64 || v.type() == kFloat64 ||
                         op.integer_or("softmax_precision", 0) == static_cast<int64_t>(kFloat64);
  const Type type = in_double ? kFloat64 : kFloat32;
  const HeadGroups groups{k.dim(1), q.dim(1) / k.dim(1), q.dim(2)};
  const Shape keys = with(k.shape(), 0, q.dim(0));
  dense::Attention attention{.q = groups.fold(cast(q, type)),
                             .k = reshape(cast(k, type), with(keys, 3, q.dim(3))),
                             .v = reshape(cast(v, type), with(keys, 3, v.dim(3)))};
  set_scale(op, attention);
  // A query that a mask leaves no key, as in a batch padded on the left, attends to nothing.
  attention.zeroes_nan_rows = op.has_input(3) || op.has_input(6);
  if (const Tensor bias = masking_bias(op, with(q.shape(), 3, k.dim(2)), type)) {
    attention.bias = broadcast_to(groups.fold_bias(bias), with(attention.q.shape(), 3, k.dim(2)));
  }
  op.set_output(0, merge_heads(op, groups.unfold(attend(op, attention, groups))));
}

// A cache of sines or cosines as [B, S, pairs].
Tensor by_token(Tensor cache, Tensor positions, const Shape& shape, const std::string& name) {
  if (!positions) {
    require_rank(cache, 3, name);
    require_equal(cache.dim(2), shape[2], "the last dimension of " + name);
    require_broadcast(cache.shape(), shape, name);
    return broadcast_to(cache, shape);
  }
  const Shape tokens = without(shape, 2);
  require_rank(cache, 2, name);
  require_equal(cache.dim(1), shape[2], "the last dimension of " + name);
  require_broadcast(positions.shape(), tokens, "position_ids");
  require(cache.dim(0) > 0 || eq(product(shape), 0), name + " is empty");
  return compute(shape, cache.type(), [&](const Index& i) {
    return cache(checked_index(broadcast_load(positions, without(i, 2), tokens), cache.dim(0)),
                 i[2]);
  });
}

void rotary_embedding(Op& op) {
  const Tensor x = split_heads(op, op.input(0), "X", "num_heads");
  const int64_t given = op.integer("rotary_embedding_dim");
  const Expr rotated = given != 0 ? as_size(given, "rotary_embedding_dim") : x.dim(3);
  require(rotated <= x.dim(3) && eq(rotated % 2, 0),
          "cannot rotate {} elements in pairs within a head of {}", {rotated, x.dim(3)});
  const Expr pairs = rotated / 2;
  const Shape angles = {x.dim(0), x.dim(2), pairs};
  const Tensor cosines = by_token(op.input(1), op.input(3), angles, "cos_cache");
  const Tensor sines = by_token(op.input(2), op.input(3), angles, "sin_cache");

  // The last two axes are the pair and which of its two elements, in one order or the other.
  const bool interleaved = op.flag("interleaved");
  const int side_axis = interleaved ? 4 : 3;
  const Shape by_pair = inserted(with(x.shape(), 3, pairs), side_axis, 2);
  const Tensor points = reshape(slice(x, 3, 0, rotated), by_pair);
  const Tensor turned = compute(by_pair, x.type(), [&](const Index& i) {
    const Index angle = {i[0], i[2], i[interleaved ? 3 : 4]};
    const Expr cross = points(with(i, side_axis, 1 - i[side_axis])) * sines(angle);
    return points(i) * cosines(angle) + select(eq(i[side_axis], 0), -cross, cross);
  });
  Tensor y = reshape(turned, with(x.shape(), 3, rotated));
  if (rotated != x.dim(3)) y = concat({y, slice(x, 3, rotated, max(x.dim(3) - rotated, 0))}, 3);
  op.set_output(merge_heads(op, y));
}

const Family kAttention([](KernelTable& table) {
  table.add("Attention", {23, 24}, lower_attention);
  table.add("RotaryEmbedding", {23}, rotary_embedding);
});

}  // namespace
}  // namespace onnxc::frontend
