#include "onnxc/fail.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "core/failure.h"

namespace onnxc {
namespace {

Failure failure_of(onnxc_status code, const char* message) {
  Failure failure{code};
  std::snprintf(failure.message, sizeof failure.message, "%s", message);
  return failure;
}

}  // namespace

Failure Failure::current() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return failure_of(ONNXC_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& exception) {
    return failure_of(ONNXC_RUN_FAILED, exception.what());
  } catch (...) {
    return failure_of(ONNXC_RUN_FAILED, "an exception of unknown type was thrown");
  }
}

void fail(const char* message, std::initializer_list<int64_t> values) {
  // From the back, because a node's name comes first and may hold braces of its own.
  std::string text = message;
  size_t end = text.size();
  for (const int64_t* value = values.end(); value != values.begin() && end >= 2;) {
    end = text.rfind("{}", end - 2);
    if (end == std::string::npos) break;
    text.replace(end, 2, std::to_string(*--value));
  }
  throw failure_of(ONNXC_RUN_FAILED, text.c_str());
}

void fail_with(onnxc_status code, const char* format, ...) {
  Failure failure{code};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(failure.message, sizeof failure.message, format, arguments);
  va_end(arguments);
  throw failure;
}

void fail_index(const char* where, int64_t index, int64_t extent) {
  fail_with(ONNXC_RUN_FAILED,
            "%s: index %" PRId64 " is out of range for a size of %" PRId64 ", expected [%" PRId64
            ", %" PRId64 ")",
            where, index, extent, -extent, extent);
}

}  // namespace onnxc
