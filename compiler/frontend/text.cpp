#include "compiler/frontend/text.h"

#include <locale>

#include "onnxc/utf8.h"

namespace onnxc::frontend {
namespace {

// The kernels convert the widest type of each kind, and float32, whose shortest digits are its own.
Type text_type(Type type) {
  if (is_float(type)) return arithmetic_type(type);
  return type == kUInt64 ? kUInt64 : kInt64;
}

Tensor convert_with(const char* kernel, Type number, Tensor input, Type type) {
  CallBuilder call = string_call(kernel, {number});
  call.where().input("input", input).scalar("count", input.count());
  const Tensor output = call.output("output", type, input.shape());
  call.finish();
  return output;
}

}  // namespace

Tensor to_text(Tensor x) {
  if (x.type() == kString) return x;
  const Type number = text_type(x.type());
  return convert_with("print_numbers", number, cast(x, number), kString);
}

Tensor from_text(Tensor strings, Type type) {
  return convert_with("parse_numbers", text_type(type), strings, text_type(type));
}

// Found here and put in the product as a table, which then needs no locale where it runs.
std::vector<std::pair<int32_t, int32_t>> case_changes(bool to_upper) {
  const std::locale unicode("C.UTF-8");
  const auto& letters = std::use_facet<std::ctype<wchar_t>>(unicode);
  std::vector<std::pair<int32_t, int32_t>> changes;
  for (wchar_t point = 0; point <= utf8::kLastCodePoint; ++point) {
    const wchar_t changed = to_upper ? letters.toupper(point) : letters.tolower(point);
    if (changed != point) changes.emplace_back(point, changed);
  }
  return changes;
}

Tensor table_of_steps(const std::vector<RegexStep>& steps) {
  constexpr int64_t kFields = sizeof(RegexStep) / sizeof(int32_t);
  return constant_tensor(Constant::copy_of(kInt32, {std::ssize(steps), kFields}, steps.data()));
}

CallBuilder string_call(const char* kernel, std::vector<Type> types) {
  CallBuilder call("strings", kernel, std::move(types));
  call.host_only("strings exist only on the host");
  return call;
}

}  // namespace onnxc::frontend
