#pragma once

#include <cstdint>

namespace onnxc::cpu {

// Generated code that a matmul or convolution calls once on each finished block of its output,
// seen as [rows, last axis], while the block is in cache. Calls may come from several threads.
struct Epilogue {
  Epilogue() = default;

  // Borrows `body`, which takes (row_begin, row_end, column_begin, column_end).
  template <class Body>
  Epilogue(const Body& body)  // NOLINT(google-explicit-constructor)
      : apply([](const void* closure, int64_t row_begin, int64_t row_end, int64_t column_begin,
                 int64_t column_end) {
          (*static_cast<const Body*>(closure))(row_begin, row_end, column_begin, column_end);
        }),
        closure(&body) {}

  void operator()(int64_t row_begin, int64_t row_end, int64_t column_begin,
                  int64_t column_end) const {
    if (apply != nullptr) apply(closure, row_begin, row_end, column_begin, column_end);
  }

  void (*apply)(const void* closure, int64_t row_begin, int64_t row_end, int64_t column_begin,
                int64_t column_end) = nullptr;
  const void* closure = nullptr;
};

}  // namespace onnxc::cpu
