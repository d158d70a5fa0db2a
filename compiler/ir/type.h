#pragma once

#include "onnxc/element_type.h"

namespace onnxc::ir {

using Type = ElementType;
using enum ElementType;

constexpr bool is_signed_integer(Type type) {
  return type == kInt8 || type == kInt16 || type == kInt32 || type == kInt64 || type == kInt4 ||
         type == kInt2;
}

constexpr bool is_unsigned_integer(Type type) {
  return type == kUInt8 || type == kUInt16 || type == kUInt32 || type == kUInt64 ||
         type == kUInt4 || type == kUInt2;
}

constexpr bool is_integer(Type type) {
  return is_signed_integer(type) || is_unsigned_integer(type);
}

constexpr bool is_byte(Type type) { return type == kInt8 || type == kUInt8; }
constexpr bool is_half(Type type) { return type == kFloat16 || type == kBFloat16; }
constexpr bool is_float(Type type) { return !is_integer(type) && type != kBool && type != kString; }

constexpr int bit_width(Type type) {
  if (type == kInt4 || type == kUInt4 || type == kFloat4E2M1) return 4;
  if (type == kInt2 || type == kUInt2) return 2;
  return 8 * static_cast<int>(size_of(type));
}

// The type in which arithmetic on `type` is done: narrow floats and sub-byte integers only store.
constexpr Type arithmetic_type(Type type) {
  if (is_float(type)) return type == kFloat64 ? kFloat64 : kFloat32;
  if (bit_width(type) < 8) return is_signed_integer(type) ? kInt8 : kUInt8;
  return type;
}

// As generated code spells it.
constexpr const char* cpp_type(Type element_type) {
  switch (element_type) {
#define ONNXC_X(enumerator, number, name, type, bytes) \
  case enumerator: return #type;
    ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
  }
  return "void";
}

}  // namespace onnxc::ir

namespace onnxc {

// Lets fmt print element types.
constexpr const char* format_as(ElementType type) { return name_of(type); }

}  // namespace onnxc
