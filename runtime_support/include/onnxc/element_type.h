#pragma once

#include <cstddef>
#include <cstdint>

// X(enumerator, ONNX TensorProto.DataType, name, C++ type, bytes in memory).
// Types narrower than a byte take a whole byte each. onnxc/narrow_types.h defines the C++ types.
#define ONNXC_ELEMENT_TYPES(X)                                       \
  X(kFloat32, 1, "float32", float, 4)                                \
  X(kUInt8, 2, "uint8", uint8_t, 1)                                  \
  X(kInt8, 3, "int8", int8_t, 1)                                     \
  X(kUInt16, 4, "uint16", uint16_t, 2)                               \
  X(kInt16, 5, "int16", int16_t, 2)                                  \
  X(kInt32, 6, "int32", int32_t, 4)                                  \
  X(kInt64, 7, "int64", int64_t, 8)                                  \
  X(kString, 8, "string", onnxc::String, 16)                         \
  X(kBool, 9, "bool", bool, 1)                                       \
  X(kFloat16, 10, "float16", onnxc::Float16, 2)                      \
  X(kFloat64, 11, "float64", double, 8)                              \
  X(kUInt32, 12, "uint32", uint32_t, 4)                              \
  X(kUInt64, 13, "uint64", uint64_t, 8)                              \
  X(kBFloat16, 16, "bfloat16", onnxc::BFloat16, 2)                   \
  X(kFloat8E4M3FN, 17, "float8e4m3fn", onnxc::Float8E4M3FN, 1)       \
  X(kFloat8E4M3FNUZ, 18, "float8e4m3fnuz", onnxc::Float8E4M3FNUZ, 1) \
  X(kFloat8E5M2, 19, "float8e5m2", onnxc::Float8E5M2, 1)             \
  X(kFloat8E5M2FNUZ, 20, "float8e5m2fnuz", onnxc::Float8E5M2FNUZ, 1) \
  X(kUInt4, 21, "uint4", onnxc::UInt4, 1)                            \
  X(kInt4, 22, "int4", onnxc::Int4, 1)                               \
  X(kFloat4E2M1, 23, "float4e2m1", onnxc::Float4E2M1, 1)             \
  X(kFloat8E8M0, 24, "float8e8m0", onnxc::Float8E8M0, 1)             \
  X(kUInt2, 25, "uint2", onnxc::UInt2, 1)                            \
  X(kInt2, 26, "int2", onnxc::Int2, 1)

namespace onnxc {

// One element of a string tensor. It borrows its bytes, which need not end in a NUL.
struct String {
  const char* data;
  int64_t size;
};

enum class ElementType : int32_t {
#define ONNXC_X(enumerator, number, name, type, bytes) enumerator = number,
  ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
};

constexpr const char* name_of(ElementType element_type) {
  switch (element_type) {
#define ONNXC_X(enumerator, number, name, type, bytes) \
  case ElementType::enumerator: return name;
    ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
  }
  return "unknown";
}

// Zero for a number that names no supported type.
constexpr int64_t size_of(ElementType element_type) {
  switch (element_type) {
#define ONNXC_X(enumerator, number, name, type, bytes) \
  case ElementType::enumerator: return bytes;
    ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
  }
  return 0;
}

}  // namespace onnxc
