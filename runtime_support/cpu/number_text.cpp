#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "onnxc/cpu/strings.h"
#include "onnxc/key_order.h"
#include "onnxc/scalar.h"

namespace onnxc::cpu {
namespace {

// The shortest digits that read back as the same value, without an exponent.
template <class T>
String print(Context& host, T value) {
  char digits[2 * -std::numeric_limits<double>::min_exponent10];
  char* end = nullptr;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return {"NaN", 3};
    if (std::isinf(value)) return value > 0 ? String{"INF", 3} : String{"-INF", 4};
    end = std::to_chars(digits, std::end(digits), value, std::chars_format::fixed).ptr;
  } else {
    end = std::to_chars(digits, std::end(digits), value).ptr;
  }
  char* bytes = host.string_storage(end - digits);
  std::copy(digits, end, bytes);
  return {bytes, end - digits};
}

template <class T>
std::optional<T> parse_all(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <class T>
T parse(std::string_view text, const char* where) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const std::optional<T> exact = parse_all<T>(text)) return *exact;
  // An integer with a fraction or exponent, or a number beyond the range of T.
  if (const auto real = parse_all<long double>(text)) {
    return scalar::cast<T>(static_cast<double>(*real));
  }
  fail_with(ONNXC_RUN_FAILED, "%s: '%.*s' is not a number", where,
            static_cast<int>(std::min<size_t>(text.size(), 80)), text.data());
}

}  // namespace

template <class T>
void print_numbers(Context& host, const TextParameters<T, String>& p) {
  for (int64_t k = 0; k < p.count; ++k) p.output[k] = print(host, p.input[k]);
}

template <class T>
void parse_numbers(Context&, const TextParameters<String, T>& p) {
  for (int64_t k = 0; k < p.count; ++k) p.output[k] = parse<T>(view_of(p.input[k]), p.where);
}

template void print_numbers(Context&, const TextParameters<float, String>&);
template void print_numbers(Context&, const TextParameters<double, String>&);
template void print_numbers(Context&, const TextParameters<int64_t, String>&);
template void print_numbers(Context&, const TextParameters<uint64_t, String>&);
template void parse_numbers(Context&, const TextParameters<String, float>&);
template void parse_numbers(Context&, const TextParameters<String, double>&);
template void parse_numbers(Context&, const TextParameters<String, int64_t>&);
template void parse_numbers(Context&, const TextParameters<String, uint64_t>&);

}  // namespace onnxc::cpu
