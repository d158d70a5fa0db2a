#pragma once

#include <cstdint>

#include "onnxc/context.h"
#include "onnxc/strided.h"

namespace onnxc::cpu {

// y[batch, queries, heads, value_size] = softmax(scale * q k' + bias) v
struct Attention {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  float scale;
  bool zeroes_nan_rows;    // of the softmax, as when every key is masked
  Strided<float, 4> q;     // [batch, heads, queries, key_size], with contiguous rows
  Strided<float, 4> k;     // [batch, heads, keys, key_size], with contiguous rows or columns
  Strided<float, 4> v;     // [batch, heads, keys, value_size], likewise
  Strided<float, 4> bias;  // [batch, heads, queries, keys], with contiguous rows; optional
  float* y;
};

void attention(Context& host, const Attention& p);

}  // namespace onnxc::cpu
