#pragma once

#include "onnxc/c_api.h"

namespace onnxc {

// What fail() throws and the session catches. It has a fixed size, so that it can report that
// memory has run out.
struct Failure {
  onnxc_status code = ONNXC_OK;
  char message[1024] = {};

  // The exception that is being handled, whatever its type.
  static Failure current() noexcept;
};

}  // namespace onnxc
