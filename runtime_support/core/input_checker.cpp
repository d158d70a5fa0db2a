#include "core/input_checker.h"

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <span>

#include "core/failure.h"
#include "core/shape_text.h"
#include "onnxc/element_type.h"
#include "onnxc/fail.h"

namespace onnxc {
namespace {

// Gives tensors without elements an address.
alignas(kAlignment) constexpr char kNoElements[kAlignment] = {};

const char* kind_text(int32_t kind) {
  switch (kind) {
    case ONNXC_ABSENT: return "missing";
    case ONNXC_TENSOR: return "a tensor";
    case ONNXC_SEQUENCE: return "a sequence";
    default: return "of no known kind";
  }
}

const char* type_text(int32_t type) { return name_of(static_cast<ElementType>(type)); }

uintptr_t alignment_of(const onnxc_port& port) {
  return std::min<uintptr_t>(size_of(static_cast<ElementType>(port.type)), alignof(String));
}

std::string dim_text(const onnxc_dim& dim) {
  if (dim.size >= 0) return std::to_string(dim.size);
  return dim.name[0] != '\0' ? dim.name : "?";
}

}  // namespace

InputChecker::InputChecker(const onnxc_signature& signature)
    : signature_(signature), values_(signature.input_count) {
  int32_t symbols = 0;
  for (const onnxc_port& port : std::span(signature.inputs, signature.input_count)) {
    needs_.push_back({.alignment = alignment_of(port)});
    shapes_.emplace_back(std::max(port.rank, 0));
    for (int axis = 0; axis < port.rank; ++axis) {
      symbols = std::max(symbols, port.dims[axis].symbol + 1);
    }
  }
  bindings_.resize(symbols);
}

void InputChecker::begin_full_check(bool typed) {
  last_accepted_ = false;
  ++run_;
  typed_ = typed;
  sequence_parts_.reset();
}

void InputChecker::accept(size_t position, const onnxc_value& given, size_t tensor_stride) {
  const onnxc_port& port = signature_.inputs[position];
  std::vector<int64_t>& shape = shapes_[position];
  if (given.kind == ONNXC_ABSENT && (port.flags & (ONNXC_PORT_OPTIONAL | ONNXC_PORT_DEFAULT))) {
    std::ranges::fill(shape, 0);
    values_[position] = {.type = port.type, .shape = shape.data(), .data = kNoElements};
  } else if (port.flags & ONNXC_PORT_SEQUENCE) {
    accept_sequence(position, given, tensor_stride);
  } else {
    values_[position] = checked_tensor({position}, given, shape.data());
    if (port.type != ONNXC_STRING) {
      needs_[position].count = static_cast<int64_t>(checked_bytes(1, shape.data(), shape.size()));
    }
  }
}

void InputChecker::accept_sequence(size_t position, const onnxc_value& given,
                                   size_t tensor_stride) {
  check_kind({position}, given, ONNXC_SEQUENCE);
  if (given.length < 0 || (given.length > 0 && given.tensors == nullptr)) {
    reject({position}, "has length %" PRId64 " but no tensors", given.length);
  }
  auto* const tensors = static_cast<onnxc_value*>(
      sequence_parts_.allocate(checked_bytes(sizeof(onnxc_value), {given.length})));
  for (int64_t i = 0; i < given.length; ++i) {
    const auto& tensor = *reinterpret_cast<const onnxc_value*>(
        reinterpret_cast<const char*>(given.tensors) + i * tensor_stride);
    tensors[i] = checked_tensor({position, i}, tensor, nullptr);
  }
  std::vector<int64_t>& no_shape = shapes_[position];
  values_[position] = {.kind = ONNXC_SEQUENCE,
                       .type = signature_.inputs[position].type,
                       .shape = given.length > 0 ? tensors[0].shape : no_shape.data(),
                       .tensors = tensors,
                       .length = given.length};
}

// Copies the shape to `shape`, or to the arena when that is null.
onnxc_value InputChecker::checked_tensor(Place place, const onnxc_value& given, int64_t* shape) {
  check_kind(place, given, ONNXC_TENSOR);
  check_rank(place, given);
  const int64_t count = check_shape(place, given);
  if (count > 0) check_data(place, given, count);
  if (shape == nullptr && given.rank > 0) shape = sequence_parts_.copy_of(given.shape, given.rank);
  for (int axis = 0; axis < given.rank; ++axis) shape[axis] = given.shape[axis];
  return {.kind = ONNXC_TENSOR,
          .type = signature_.inputs[place.position].type,
          .memory = count > 0 ? given.memory : ONNXC_HOST,
          .rank = given.rank,
          .shape = shape,
          .data = count > 0 ? given.data : kNoElements};
}

void InputChecker::check_kind(Place place, const onnxc_value& given, int32_t kind) const {
  const int32_t type = signature_.inputs[place.position].type;
  if (given.kind != kind) {
    reject(place, "is %s, expected %s", kind_text(given.kind), kind_text(kind));
  }
  if (!typed_ && given.type != type) {
    reject(place, "has type %s, expected %s", type_text(given.type), type_text(type));
  }
}

void InputChecker::check_rank(Place place, const onnxc_value& given) const {
  constexpr int32_t kImplausibleRank = 256;
  const int32_t rank = signature_.inputs[place.position].rank;
  if (given.rank < 0 || given.rank > kImplausibleRank) reject(place, "has rank %d", given.rank);
  if (given.rank > 0 && given.shape == nullptr) {
    reject(place, "has rank %d but no shape", given.rank);
  }
  if (rank >= 0 && given.rank != rank) reject_shape(place, given);
}

// Returns the number of elements.
int64_t InputChecker::check_shape(Place place, const onnxc_value& given) {
  const onnxc_port& port = signature_.inputs[place.position];
  // Even an empty tensor's other extents are multiplied, as strides.
  uint64_t nonzero_product = 1;
  bool empty = false;
  for (int axis = 0; axis < given.rank; ++axis) {
    const int64_t size = given.shape[axis];
    empty |= size == 0;
    if (size < 0 ||
        __builtin_mul_overflow(nonzero_product, std::max<uint64_t>(size, 1), &nonzero_product) ||
        nonzero_product > kMaxBytes) {
      reject(place, "has shape %s, which %s", shape_text(given.shape, given.rank).c_str(),
             size < 0 ? "has a negative size" : "is too large");
    }
    if (port.rank < 0) continue;
    const onnxc_dim& dim = port.dims[axis];
    if (dim.size >= 0 && size != dim.size) reject_shape(place, given);
    if (dim.symbol >= 0) bind(dim.symbol, place, axis, size);
  }
  return empty ? 0 : static_cast<int64_t>(nonzero_product);
}

void InputChecker::bind(int32_t symbol, Place place, int axis, int64_t size) {
  Binding& binding = bindings_[symbol];
  if (binding.run != run_) {
    binding = {run_, size, place, axis};
  } else if (binding.size != size) {
    reject(place, "has size %" PRId64 " on axis %d (%s), expected %" PRId64 " as on axis %d of %s",
           size, axis, dim_text(signature_.inputs[place.position].dims[axis]).c_str(), binding.size,
           binding.axis, describe(binding.place).c_str());
  }
}

void InputChecker::check_data(Place place, const onnxc_value& given, int64_t count) const {
  const onnxc_port& port = signature_.inputs[place.position];
  if (given.data == nullptr) reject(place, "has %" PRId64 " elements but no data", count);
  if (given.length != 0 && given.length < count) {
    reject(place, "has %" PRId64 " elements, expected %" PRId64 " for its shape %s", given.length,
           count, shape_text(given.shape, given.rank).c_str());
  }
  const uintptr_t alignment = needs_[place.position].alignment;
  if (!is_aligned(given.data, alignment)) {
    reject(place, "has data that is not aligned to %" PRIuPTR " bytes", alignment);
  }
  if (given.memory != ONNXC_HOST &&
      (given.memory != ONNXC_DEVICE || signature_.target != ONNXC_TARGET_CUDA ||
       port.type == ONNXC_STRING)) {
    reject(place, "is not in host memory, as it must be");
  }
  if (port.type != ONNXC_STRING) return;
  for (const String& string : std::span(static_cast<const String*>(given.data), count)) {
    if (string.size < 0 || (string.size > 0 && string.data == nullptr)) {
      reject(place, "has a string of size %" PRId64 " without bytes", string.size);
    }
  }
}

std::string InputChecker::describe(Place place) const {
  const std::string input = std::string("input '") + signature_.inputs[place.position].name + "'";
  return place.tensor < 0 ? input : "tensor " + std::to_string(place.tensor) + " of " + input;
}

void InputChecker::reject(Place place, const char* format, ...) const {
  char fault[sizeof Failure::message];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  fail_with(ONNXC_INVALID_ARGUMENT, "%s %s", describe(place).c_str(), fault);
}

void InputChecker::reject_shape(Place place, const onnxc_value& given) const {
  const onnxc_port& port = signature_.inputs[place.position];
  reject(place, "has shape %s, expected %s", shape_text(given.shape, given.rank).c_str(),
         list_text(port.rank, [&](size_t axis) { return dim_text(port.dims[axis]); }).c_str());
}

}  // namespace onnxc
