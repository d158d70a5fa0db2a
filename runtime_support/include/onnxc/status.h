#pragma once

#include <cstdlib>
#include <cstring>

#include "onnxc/c_api.h"

namespace onnxc {

// How a call went. Only a failure allocates.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(int code, const char* message) : code_(static_cast<onnxc_status>(code)) {
    if (!ok()) message_ = strdup(message);
  }
  Status(const Status& other) : Status(other.code_, other.message()) {}
  Status& operator=(Status other) noexcept {
    char* const replaced = message_;
    code_ = other.code_;
    message_ = other.message_;
    other.message_ = replaced;
    return *this;
  }
  ~Status() { std::free(message_); }

  bool ok() const { return code_ == ONNXC_OK; }
  explicit operator bool() const { return ok(); }
  onnxc_status code() const { return code_; }
  const char* message() const {
    if (ok()) return "";
    return message_ != nullptr ? message_ : "out of memory";
  }

 private:
  onnxc_status code_ = ONNXC_OK;
  char* message_ = nullptr;
};

}  // namespace onnxc
