// Attention. Shapes use B for the batch, H for heads, S for queries, T for keys and D for a head.
#include "compiler/frontend/extensions.h"

namespace onnxc::frontend {
namespace {

const Extensions kAttentionHelpers(kHelperDomain, R"(
# The standard's Attention, except that a scale of 0 is the usual one.
Attend <heads, key_heads, scale, causal, softcap> (q, k, v, mask, past_key, past_value)
    => (y, keys, values) {
  scale = Constant <value_float: float = @scale> ()
  has_scale = Cast <to = 9> (scale)
  y, keys, values = If(has_scale) <
    then_branch = g () => (a, b, c) {
      a, b, c = Attention <q_num_heads: int = @heads, kv_num_heads: int = @key_heads,
                           is_causal: int = @causal, softcap: float = @softcap,
                           scale: float = @scale> (q, k, v, mask, past_key, past_value)
    },
    else_branch = g () => (a, b, c) {
      a, b, c = Attention <q_num_heads: int = @heads, kv_num_heads: int = @key_heads,
                           is_causal: int = @causal, softcap: float = @softcap>
          (q, k, v, mask, past_key, past_value)
    }>
}

# Whether each key takes part, as [B, 1, S or 1, T], from lengths [B] or flags [B, T] or [B, S, T].
KeptKeys (mask, keys) => (kept) {
  holds_lengths = onnxc.HasRank <rank = 1> (mask)
  flags = If(holds_lengths) <
    then_branch = g () => (before_end) {
      positions = onnxc.Positions <axis = -2> (keys)
      lengths = CastLike(mask, positions)
      ends = onnxc.NewAxis <axis = 1> (lengths)
      before_end = Less(positions, ends)
    },
    else_branch = g () => (given) { given = Cast <to = 9> (mask) }>
  is_shared = onnxc.HasRank <rank = 2> (flags)
  by_query = If(is_shared) <then_branch = g () => (row) { row = onnxc.NewAxis <axis = 1> (flags) },
                            else_branch = g () => (flags) {}>
  kept = onnxc.NewAxis <axis = 1> (by_query)
}

ScoreBias <filter> (mask, attention_bias, keys) => (bias) {
  zero = onnxc.Real <value = 0.0> (keys)
  has_mask = OptionalHasElement(mask)
  masking = If(has_mask) <
    then_branch = g () => (filtered) {
      kept = onnxc.KeptKeys(mask, keys)
      filter = onnxc.Real <value: float = @filter> (keys)
      filtered = Where(kept, zero, filter)
    },
    else_branch = g () => (zero) {}>
  bias = onnxc.AddGiven(masking, attention_bias)
}

# From queries, keys and values side by side on the last axis.
AttendPacked <heads, scale, causal, filter, widths> (packed, mask, attention_bias) => (y) {
  widths = Constant <value_ints: ints = @widths> ()
  total = ReduceSum(widths)
  has_widths = Cast <to = 9> (total)
  q, k, v = If(has_widths) <
    then_branch = g () => (a, b, c) { a, b, c = Split <axis = -1> (packed, widths) },
    else_branch = g () => (a, b, c) { a, b, c = Split <axis = -1, num_outputs = 3> (packed) }>
  bias = onnxc.ScoreBias <filter: float = @filter> (mask, attention_bias, k)
  y = onnxc.Attend <heads: int = @heads, key_heads: int = @heads, scale: float = @scale,
                    causal: int = @causal> (q, k, v, bias)
}

# [B, S, H * D] as [B, H, S, D].
SplitHeads (x, heads) => (y) {
  front = Shape <end = 2> (x)
  width = Shape <start = 2> (x)
  size = Div(width, heads)
  shape = Concat <axis = 0> (front, heads, size)
  parted = Reshape <allowzero = 1> (x, shape)
  y = Transpose <perm = [0, 2, 1, 3]> (parted)
}

MergeHeads (x) => (y) {
  parted = Transpose <perm = [0, 2, 1, 3]> (x)
  shape = Constant <value_ints = [0, 0, -1]> ()
  y = Reshape(parted, shape)
}

# Rotates as much of each head of [B, H, S, D] as the caches cover.
Rotate <interleaved> (x, cosines, sines, positions) => (y) {
  pairs = Shape <start = 1> (cosines)
  size = Shape <start = 3> (x)
  covered = Add(pairs, pairs)
  rest = Sub(size, covered)
  sizes = Concat <axis = 0> (covered, rest)
  front, back = Split <axis = 3> (x, sizes)
  turned = RotaryEmbedding <interleaved: int = @interleaved> (front, cosines, sines, positions)
  y = Concat <axis = 3> (turned, back)
}

# A cache of `length` slots or more: `past`, with each entry of x written from its start.
Cache (past, x, starts, length) => (present) {
  none = Constant <value_ints = [0]> ()
  axis = Constant <value_ints = [2]> ()
  empty = Slice(x, none, none, axis)
  earlier = onnxc.OrElse(past, empty)
  slots = Shape <start = 2, end = 3> (earlier)
  lacking = Sub(length, slots)
  added = Max(lacking, none)
  pads = Concat <axis = 0> (none, added)
  room = Pad(earlier, pads, "", axis)
  present = TensorScatter(room, x, starts)
}

# Whether the query at each of `positions` [B, S] sees each key, as [B, 1, S, T].
Visible <window> (positions, keys) => (visible) {
  axes = Constant <value_ints = [1, 3]> ()
  queries = Unsqueeze(positions, axes)
  slots = onnxc.Positions <axis = 2> (keys)
  causal = LessOrEqual(slots, queries)
  window = Constant <value_int: int = @window> ()
  zero = Constant <value_int = 0> ()
  is_local = Greater(window, zero)
  visible = If(is_local) <
    then_branch = g () => (both) {
      age = Sub(queries, slots)
      recent = Less(age, window)
      both = And(causal, recent)
    },
    else_branch = g () => (causal) {}>
}
)");

const Extensions kAttention(kMicrosoftDomain, R"(
Attention <num_heads, scale: float = 0.0, unidirectional, mask_filter_value: float = -10000.0,
           qkv_hidden_sizes: ints = [0]>
    (input, weights, bias, mask_index, past, attention_bias) => (output) {
  product = MatMul(input, weights)
  packed = onnxc.AddGiven(product, bias)
  output = onnxc.AttendPacked <heads: int = @num_heads, scale: float = @scale,
                               causal: int = @unidirectional, filter: float = @mask_filter_value,
                               widths: ints = @qkv_hidden_sizes>
      (packed, mask_index, attention_bias)
}

QAttention <num_heads, scale: float = 0.0, unidirectional, mask_filter_value: float = -10000.0>
    (input, weight, bias, input_scale, weight_scale, mask_index, input_zero_point,
     weight_zero_point) => (output) {
  packed = com.microsoft.MatMulIntegerToFloat
      (input, weight, input_scale, weight_scale, input_zero_point, weight_zero_point, bias)
  output = onnxc.AttendPacked <heads: int = @num_heads, scale: float = @scale,
                               causal: int = @unidirectional, filter: float = @mask_filter_value,
                               widths = [0]> (packed, mask_index)
}

MultiHeadAttention
    <num_heads, scale: float = 0.0, unidirectional, mask_filter_value: float = -10000.0>
    (query, key, value, bias, key_padding_mask, attention_bias, past_key, past_value)
    => (output, present_key, present_value) {
  has_bias = OptionalHasElement(bias)
  q, k, v = If(has_bias) <
    then_branch = g () => (a, b, c) {
      width = Shape <start = 2> (query)
      total = Shape(bias)
      taken = Add(width, width)
      rest = Sub(total, taken)
      widths = Concat <axis = 0> (width, width, rest)
      query_bias, key_bias, value_bias = Split(bias, widths)
      a = Add(query, query_bias)
      # Keys and values that are split by head hold their biases already.
      is_split = onnxc.HasRank <rank = 4> (key)
      b, c = If(is_split) <
        then_branch = g () => (key, value) {},
        else_branch = g () => (d, e) { d = Add(key, key_bias)  e = Add(value, value_bias) }>
    },
    else_branch = g () => (query, key, value) {}>
  has_past = OptionalHasElement(past_key)
  all_keys = If(has_past) <
    then_branch = g () => (joined) {
      heads = onnxc.Extent <value: int = @num_heads> ()
      has_heads = onnxc.HasRank <rank = 4> (k)
      new_keys = If(has_heads) <
        then_branch = g () => (k) {},
        else_branch = g () => (parted) { parted = onnxc.SplitHeads(k, heads) }>
      joined = Concat <axis = 2> (past_key, new_keys)
    },
    else_branch = g () => (k) {}>
  score_bias = onnxc.ScoreBias <filter: float = @mask_filter_value>
      (key_padding_mask, attention_bias, all_keys)
  output, present_key, present_value = onnxc.Attend
      <heads: int = @num_heads, key_heads: int = @num_heads, scale: float = @scale,
       causal: int = @unidirectional> (q, k, v, score_bias, past_key, past_value)
}

# The caches tell rotary_embedding_dim.
RotaryEmbedding <interleaved, num_heads: int = 0, rotary_embedding_dim>
    (input, position_ids, cos_cache, sin_cache) => (output) {
  is_offset = onnxc.HasRank <rank = 1> (position_ids)
  positions = If(is_offset) <
    then_branch = g () => (counted) {
      steps = onnxc.Positions <axis = -2> (input)
      counted = Add(position_ids, steps)
    },
    else_branch = g () => (position_ids) {}>
  is_split = onnxc.HasRank <rank = 4> (input)
  output = If(is_split) <
    then_branch = g () => (y) {
      y = onnxc.Rotate <interleaved: int = @interleaved> (input, cos_cache, sin_cache, positions)
    },
    else_branch = g () => (y) {
      given = onnxc.Extent <value: int = @num_heads> ()
      is_given = Cast <to = 9> (given)
      width = Shape <start = 2> (input)
      pairs = Shape <start = 1> (cos_cache)
      size = Add(pairs, pairs)
      implied = Div(width, size)
      heads = Where(is_given, given, implied)
      x = onnxc.SplitHeads(input, heads)
      turned = onnxc.Rotate <interleaved: int = @interleaved> (x, cos_cache, sin_cache, positions)
      y = onnxc.MergeHeads(turned)
    }>
}

GroupQueryAttention <num_heads, kv_num_heads, scale: float = 0.0, softcap,
                     local_window_size: int = -1, do_rotary: int = 0, rotary_interleaved>
    (query, key, value, past_key, past_value, seqlens_k, total_sequence_length, cos_cache,
     sin_cache) => (output, present_key, present_value) {
  heads = onnxc.Extent <value: int = @num_heads> ()
  key_heads = onnxc.Extent <value: int = @kv_num_heads> ()
  are_apart = OptionalHasElement(key)
  q, k, v = If(are_apart) <
    then_branch = g () => (a, b, c) {
      a = onnxc.SplitHeads(query, heads)
      b = onnxc.SplitHeads(key, key_heads)
      c = onnxc.SplitHeads(value, key_heads)
    },
    else_branch = g () => (a, b, c) {
      counts = Concat <axis = 0> (heads, key_heads, key_heads)
      count = ReduceSum(counts)
      packed = onnxc.SplitHeads(query, count)
      a, b, c = Split <axis = 1> (packed, counts)
    }>

  # seqlens_k holds each entry's last position. A padded prompt ends early, and starts at 0.
  zero = Constant <value_ints = [0]> ()
  one = Constant <value_ints = [1]> ()
  flat = Constant <value_ints = [-1]> ()
  listed = Reshape(seqlens_k, flat)
  lasts = CastLike(listed, one)
  ends = Add(lasts, one)
  length = Shape <start = 1, end = 2> (query)
  before = Sub(ends, length)
  starts = Max(before, zero)
  firsts = onnxc.NewAxis <axis = 1> (starts)
  steps = onnxc.Positions <axis = 1> (query)
  positions = Add(firsts, steps)

  rotates = onnxc.Flag <value: int = @do_rotary> ()
  queries, keys = If(rotates) <
    then_branch = g () => (a, b) {
      a = onnxc.Rotate <interleaved: int = @rotary_interleaved> (q, cos_cache, sin_cache, positions)
      b = onnxc.Rotate <interleaved: int = @rotary_interleaved> (k, cos_cache, sin_cache, positions)
    },
    else_branch = g () => (q, k) {}>
  total = CastLike(total_sequence_length, one)
  present_key = onnxc.Cache(past_key, keys, starts, total)
  present_value = onnxc.Cache(past_value, v, starts, total)

  visible = onnxc.Visible <window: int = @local_window_size> (positions, present_key)
  y = onnxc.Attend <scale: float = @scale, softcap: float = @softcap>
      (queries, present_key, present_value, visible)
  output = onnxc.MergeHeads(y)
}
)");

}  // namespace
}  // namespace onnxc::frontend
