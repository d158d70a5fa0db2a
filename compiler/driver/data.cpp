#include "compiler/driver/data.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include <cmath>

#include "compiler/support/error.h"
#include "compiler/support/strings.h"
#include "onnxc/scalar.h"

namespace onnxc::driver {
namespace {

std::string bracketed(const std::vector<int64_t>& numbers) {
  return "[" + join(numbers, ",", [](int64_t number) { return std::to_string(number); }) + "]";
}

template <class T>
double to_double(T element) {
  if constexpr (std::is_same_v<T, String>) {
    internal_error("a string is not a number");
  } else {
    return scalar::cast<double>(element);
  }
}

std::string_view bytes_at(const ir::Constant& tensor, int64_t position) {
  if (tensor.type == ir::kString) {
    const String string = static_cast<const String*>(tensor.storage.get())[position];
    return {string.data, static_cast<size_t>(string.size)};
  }
  const size_t size = size_of(tensor.type);
  return {static_cast<const char*>(tensor.storage.get()) + position * size, size};
}

bool is_close(double actual, double expected, Tolerance tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <=
         tolerance.absolute + tolerance.relative * std::abs(expected);
}

// NaN when the two differ in where they are not finite.
double relative_l2_error(const ir::Constant& actual, const ir::Constant& expected) {
  double error = 0, norm = 0;
  for (int64_t position = 0, count = expected.count(); position < count; ++position) {
    const double got = number_at(actual, position), wanted = number_at(expected, position);
    if (!std::isfinite(wanted) && is_close(got, wanted, {})) continue;
    error += (got - wanted) * (got - wanted);
    norm += wanted * wanted;
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

std::vector<int64_t> index_of(int64_t position, std::vector<int64_t> shape) {
  for (int64_t& extent : llvm::reverse(shape)) {
    const int64_t size = extent;
    extent = position % size;
    position /= size;
  }
  return shape;
}

std::string describe_mismatch(const ir::Constant& actual, const ir::Constant& expected,
                              Tolerance tolerance) {
  if (actual.type != expected.type || actual.shape != expected.shape) {
    return text("expected {}, got {}", describe(expected), describe(actual));
  }
  if (tolerance.l2 && ir::is_float(expected.type)) {
    const double error = relative_l2_error(actual, expected);
    return error <= *tolerance.l2 ? "" : text("the relative L2 error is {:.3g}", error);
  }
  const int64_t count = expected.count();
  int64_t first = 0, wrong = 0;
  for (int64_t position = 0; position < count; ++position) {
    const bool agrees =
        ir::is_float(expected.type)
            ? is_close(number_at(actual, position), number_at(expected, position), tolerance)
            : bytes_at(actual, position) == bytes_at(expected, position);
    if (!agrees && wrong++ == 0) first = position;
  }
  if (wrong == 0) return "";
  return text("{} of {} values differ, first at {}: expected {}, got {}", wrong, count,
              bracketed(index_of(first, expected.shape)), spell_element(expected, first),
              spell_element(actual, first));
}

}  // namespace

std::string describe(const ir::Constant& tensor) {
  return name_of(tensor.type) + bracketed(tensor.shape);
}

std::string describe(const Data& data) {
  if (data.kind == Data::Kind::kAbsent) return "no value";
  if (data.kind == Data::Kind::kTensor) return describe(data.tensors[0]);
  return text("a sequence of {} tensors", data.tensors.size());
}

double number_at(const ir::Constant& tensor, int64_t position) {
  switch (tensor.type) {
#define ONNXC_X(enumerator, number, name, type, bytes) \
  case ir::enumerator: return to_double(static_cast<const type*>(tensor.storage.get())[position]);
    ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
  }
  internal_error("unknown element type");
}

std::string spell_element(const ir::Constant& tensor, int64_t position) {
  switch (tensor.type) {
    case ir::kString: {
      std::string escaped;
      llvm::raw_string_ostream(escaped).write_escaped(bytes_at(tensor, position));
      return '"' + escaped + '"';
    }
    case ir::kInt64: return std::to_string(tensor.elements<int64_t>()[position]);
    case ir::kUInt64: return std::to_string(tensor.elements<uint64_t>()[position]);
    case ir::kFloat32: return text("{}", tensor.elements<float>()[position]);
    default: return text("{}", number_at(tensor, position));
  }
}

std::string describe_mismatch(const Data& actual, const Data& expected, Tolerance tolerance) {
  if (actual.kind != expected.kind || actual.tensors.size() != expected.tensors.size()) {
    return text("expected {}, got {}", describe(expected), describe(actual));
  }
  for (size_t k = 0; k < actual.tensors.size(); ++k) {
    const std::string found = describe_mismatch(actual.tensors[k], expected.tensors[k], tolerance);
    if (found.empty()) continue;
    return actual.kind == Data::Kind::kSequence ? text("element {}: {}", k, found) : found;
  }
  return "";
}

}  // namespace onnxc::driver
