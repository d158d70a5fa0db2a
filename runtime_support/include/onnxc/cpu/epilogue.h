#pragma once

#include <cstdint>

namespace onnxc::cpu {

// Generated code that a matmul or convolution calls once on each finished block of its output,
// seen as [rows, last axis], while the block is in cache. Calls may come from several threads.
template <class... Data>
struct BlockFunction {
  BlockFunction() = default;

  // Borrows `body`, which takes (data..., row_begin, row_end, column_begin, column_end).
  template <class Body>
  BlockFunction(const Body& body)  // NOLINT(google-explicit-constructor)
      : apply([](const void* closure, Data... data, int64_t row_begin, int64_t row_end,
                 int64_t column_begin, int64_t column_end) {
          (*static_cast<const Body*>(closure))(data..., row_begin, row_end, column_begin,
                                               column_end);
        }),
        closure(&body) {}

  void operator()(Data... data, int64_t row_begin, int64_t row_end, int64_t column_begin,
                  int64_t column_end) const {
    if (apply != nullptr) apply(closure, data..., row_begin, row_end, column_begin, column_end);
  }

  void (*apply)(const void* closure, Data... data, int64_t row_begin, int64_t row_end,
                int64_t column_begin, int64_t column_end) = nullptr;
  const void* closure = nullptr;
};

// Changes the block in place.
using Epilogue = BlockFunction<>;

// Writes the block from integer sums, which exist only during the call. The one for an element is
// sums[row * kStrip + column].
using IntegerEpilogue = BlockFunction<const int32_t*>;

}  // namespace onnxc::cpu
