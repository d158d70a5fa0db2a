#pragma once

#include "onnxc/context.h"

namespace onnxc::cpu {

template <class T>
struct FindParameters {
  const T* x;
  int64_t count;
  const T* keys;
  const int64_t* order;  // the keys' positions, in KeyOrder
  int64_t key_count;
  int64_t* positions;  // of the last equal key, or else key_count
};

// For int64_t, double and String.
template <class T>
void find_keys(Context& host, const FindParameters<T>& p);

template <class T>
struct HashParameters {
  const T* x;
  int64_t count;
  int64_t seed;
  uint32_t* hashes;
};

// MurmurHash3's 32-bit form, of the bytes of a uint32_t, a uint64_t or a String.
template <class T>
void murmur_hash(Context& host, const HashParameters<T>& p);

struct NgramParameters {
  const int64_t* tokens;  // [rows, length]
  int64_t rows;
  int64_t length;
  // A prefix tree as sorted rows of {node, token, child, the child's column or -1}.
  const int64_t* edges;
  int64_t edge_count;
  int64_t shortest;
  int64_t longest;
  int64_t max_skip;
  int64_t width;
  float* counts;  // [rows, width]
};

void count_ngrams(Context& host, const NgramParameters& p);

}  // namespace onnxc::cpu
