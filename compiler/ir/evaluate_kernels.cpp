#include "compiler/ir/evaluate_kernels.h"

#include "compiler/ir/evaluate.h"
#include "compiler/support/error.h"
#include "onnxc/scalar.h"

namespace onnxc::ir {
namespace evaluation {
namespace {

template <class T, auto kFunction>
void unary_kernel(void* result, const void* a, const void*, int64_t count) {
  auto* y = static_cast<decltype(kFunction(T{}))*>(result);
  for (int64_t i = 0; i < count; ++i) y[i] = kFunction(static_cast<const T*>(a)[i]);
}

template <class T, auto kFunction>
void binary_kernel(void* result, const void* a, const void* b, int64_t count) {
  auto* y = static_cast<decltype(kFunction(T{}, T{}))*>(result);
  for (int64_t i = 0; i < count; ++i) {
    y[i] = kFunction(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

template <class T>
constexpr bool accepts(Domain domain) {
  constexpr bool kIsBool = std::is_same_v<T, bool>;
  switch (domain) {
    case Domain::kFloats: return std::is_floating_point_v<T>;
    case Domain::kIntegers: return std::is_integral_v<T> && !kIsBool;
    case Domain::kNumbers: return std::is_arithmetic_v<T> && !kIsBool;
    case Domain::kBooleans: return kIsBool;
    case Domain::kOrdered: return std::is_arithmetic_v<T>;
    case Domain::kAnything: return true;
  }
  return false;
}

template <class T>
Kernel kernel_on(Primitive primitive) {
#define ONNXC_CASE(enumerator, name, domain, kernel)                             \
  case Primitive::enumerator:                                                    \
    if constexpr (accepts<T>(Domain::domain)) return kernel<T, scalar::name<T>>; \
    break;
#define ONNXC_UNARY(enumerator, name, domain, cost) \
  ONNXC_CASE(enumerator, name, domain, unary_kernel)
#define ONNXC_BINARY(enumerator, name, domain, cost) \
  ONNXC_CASE(enumerator, name, domain, binary_kernel)
  switch (primitive) {
    ONNXC_UNARY_PRIMITIVES(ONNXC_UNARY)
    ONNXC_BINARY_PRIMITIVES(ONNXC_BINARY)
    ONNXC_COMPARISON_PRIMITIVES(ONNXC_BINARY)
  }
#undef ONNXC_BINARY
#undef ONNXC_UNARY
#undef ONNXC_CASE
  internal_error(text("{} is applied to a type outside its domain", info(primitive).name));
}

template <Type kType>
struct Element;
#define ONNXC_X(enumerator, number, name, cpp, bytes)          \
  template <>                                                  \
  struct Element<enumerator> {                                 \
    using Cpp = cpp;                                           \
    [[maybe_unused]] static constexpr Type kType = enumerator; \
  };
ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X

template <class Choose>
Kernel for_numeric_type(Type type, Choose choose) {
  switch (type) {
#define ONNXC_X(enumerator, number, name, cpp, bytes)                          \
  case enumerator:                                                             \
    if constexpr (enumerator != kString) return choose(Element<enumerator>{}); \
    break;
    ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
  }
  internal_error("a string is converted as a number");
}

template <class From>
Kernel cast_from(Type to) {
  return for_numeric_type(to, []<class To>(To) -> Kernel {
    return unary_kernel<From, scalar::cast<typename To::Cpp, From>>;
  });
}

// Room for one number of any type.
struct Cell {
  alignas(8) unsigned char bytes[8] = {};
};

// The type of the field of Scalar that holds a value of `type`.
Type field_type(Type type) {
  if (is_float(type)) return kFloat64;
  return type == kUInt64 ? kUInt64 : kInt64;
}

void store_as(Type type, Scalar value, void* element) {
  const void* field = is_float(value.type) ? static_cast<const void*>(&value.real) : &value.integer;
  cast_kernel(field_type(value.type), type)(element, field, nullptr, 1);
}

Scalar fetch(Type type, const void* element) {
  Cell wide;
  cast_kernel(type, wide_type(type))(&wide, element, nullptr, 1);
  Scalar result{type};
  void* field = is_float(type) ? static_cast<void*>(&result.real) : &result.integer;
  cast_kernel(wide_type(type), field_type(type))(field, &wide, nullptr, 1);
  return result;
}

}  // namespace

Kernel primitive_kernel(Primitive primitive, Type wide) {
  switch (wide) {
    case kFloat32: return kernel_on<float>(primitive);
    case kFloat64: return kernel_on<double>(primitive);
    case kInt64: return kernel_on<int64_t>(primitive);
    case kUInt64: return kernel_on<uint64_t>(primitive);
    case kBool: return kernel_on<bool>(primitive);
    case kString: return kernel_on<String>(primitive);
    default: internal_error("a primitive is evaluated on a type that is not wide");
  }
}

Kernel cast_kernel(Type from, Type to) {
  switch (from) {
    case kFloat32: return cast_from<float>(to);
    case kFloat64: return cast_from<double>(to);
    case kInt64: return cast_from<int64_t>(to);
    case kUInt64: return cast_from<uint64_t>(to);
    case kBool: return cast_from<bool>(to);
    default: break;
  }
  ensure(to == wide_type(from), "a conversion is evaluated without a wide type");
  return for_numeric_type(from, []<class From>(From) -> Kernel {
    using Wide = typename Element<wide_type(From::kType)>::Cpp;
    return unary_kernel<typename From::Cpp, scalar::cast<Wide, typename From::Cpp>>;
  });
}

Kernel bit_cast_kernel(Type to) {
  return for_numeric_type(to, []<class To>(To) -> Kernel {
    struct Bytes {
      unsigned char bytes[sizeof(typename To::Cpp)];
    };
    return unary_kernel<Bytes, scalar::bit_cast<typename To::Cpp, Bytes>>;
  });
}

void store(Scalar value, void* element) { store_as(value.type, value, element); }

}  // namespace evaluation

using namespace evaluation;

Scalar evaluate(Primitive primitive, Scalar operand) {
  return evaluate(primitive, operand, operand);
}

Scalar evaluate(Primitive primitive, Scalar a, Scalar b) {
  const Type wide = wide_type(a.type);
  Cell first;
  Cell second;
  Cell result;
  store_as(wide, a, &first);
  store_as(wide, b, &second);
  primitive_kernel(primitive, wide)(&result, &first, &second, 1);
  if (is_comparison(primitive)) return fetch(kBool, &result);
  return convert(fetch(wide, &result), a.type);
}

Scalar convert(Scalar value, Type type) {
  Cell converted;
  store_as(type, value, &converted);
  return fetch(type, &converted);
}

Scalar element_of(const Constant& tensor, int64_t offset) {
  const auto* bytes = static_cast<const char*>(tensor.storage.get());
  return fetch(tensor.type, bytes + offset * size_of(tensor.type));
}

}  // namespace onnxc::ir
