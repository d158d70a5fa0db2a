#pragma once

#include <cstdint>
#include <initializer_list>

#include "onnxc/c_api.h"

namespace onnxc {

// Ends the current run; its caller gets a Status. Each "{}" in `message` takes the next value.
[[noreturn]] void fail(const char* message, std::initializer_list<int64_t> values = {});

// The same with a chosen code, and a message in printf's format.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail_with(onnxc_status code,
                                                                  const char* format, ...);

// `where` names the node.
[[noreturn]] void fail_index(const char* where, int64_t index, int64_t extent);

// An ONNX index, which may count from the end, as a position in [0, extent).
inline int64_t checked_index(int64_t index, int64_t extent, const char* where) {
  const int64_t position = index < 0 ? index + extent : index;
  if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(extent)) [[unlikely]] {
    fail_index(where, index, extent);
  }
  return position;
}

}  // namespace onnxc
