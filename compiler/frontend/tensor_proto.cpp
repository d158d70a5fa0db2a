#include "compiler/frontend/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "compiler/frontend/external_data.h"
#include "compiler/frontend/limits.h"
#include "compiler/support/error.h"

namespace onnxc::frontend {
namespace {

using ir::Constant;

static_assert(std::endian::native == std::endian::little, "ONNX tensors are little-endian");

// A tensor with a checked shape and no contents yet.
Constant describe(ir::Type type, const google::protobuf::RepeatedField<int64_t>& dims) {
  if (dims.size() > kMaxRank) refuse("its rank is {}; the limit is {}", dims.size(), kMaxRank);
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0) refuse("it has the negative dimension {}", dim);
    if (dim > ir::kMaxSize / count) refuse("its shape has too many elements");
    count *= std::max<int64_t>(dim, 1);
  }
  return {.type = type, .shape = {dims.begin(), dims.end()}};
}

int64_t stored_bytes(const Constant& tensor) {
  return (tensor.count() * ir::bit_width(tensor.type) + 7) / 8;
}

void require_amount(const Constant& tensor, int64_t held, int64_t needed, const char* unit) {
  if (held == needed) return;
  refuse("it holds {} {}, but its shape of {} {} elements needs {}", held, unit, tensor.count(),
         tensor.type, needed);
}

Constant unpack(const Constant& tensor, std::string_view packed) {
  const int bits = ir::bit_width(tensor.type);
  const int sign = ir::is_signed_integer(tensor.type) ? 1 << (bits - 1) : 0;
  void* data = nullptr;
  Constant result = Constant::allocate(tensor.type, tensor.shape, &data);
  for (int64_t k = 0, count = tensor.count(); k < count; ++k) {
    const int code = (packed[k * bits / 8] >> (k * bits % 8)) & ((1 << bits) - 1);
    static_cast<int8_t*>(data)[k] = static_cast<int8_t>((code ^ sign) - sign);
  }
  return result;
}

Constant from_bools(const Constant& tensor, std::string_view bytes) {
  void* data = nullptr;
  Constant result = Constant::allocate(ir::kBool, tensor.shape, &data);
  std::ranges::transform(bytes, static_cast<bool*>(data), [](char byte) { return byte != 0; });
  return result;
}

Constant from_bytes(Constant tensor, const SharedBytes& stored) {
  require_amount(tensor, std::ssize(stored.bytes), stored_bytes(tensor), "bytes");
  if (ir::bit_width(tensor.type) < 8) return unpack(tensor, stored.bytes);
  if (tensor.type == ir::kBool) return from_bools(tensor, stored.bytes);
  const char* data = stored.bytes.data();
  const bool aligned = reinterpret_cast<uintptr_t>(data) % size_of(tensor.type) == 0;
  if (!stored.owner || !aligned || stored.bytes.empty()) {
    return Constant::copy_of(tensor.type, tensor.shape, data);
  }
  tensor.storage = std::shared_ptr<const void>(stored.owner, data);
  tensor.is_mapped = stored.is_mapped;
  return tensor;
}

// A typed field has one entry for each element, or for each byte of packed ones.
template <class Entry>
Constant from_field(const Constant& tensor, const google::protobuf::RepeatedField<Entry>& field,
                    const TensorSource& source) {
  const int64_t width = size_of(tensor.type);
  require_amount(tensor, field.size(), stored_bytes(tensor) / width, "values");
  const auto* entries = reinterpret_cast<const char*>(field.data());
  if (width == sizeof(Entry)) {
    return from_bytes(tensor, {{entries, field.size() * sizeof(Entry)}, source.owner});
  }
  std::string narrowed;
  for (int k = 0; k < field.size(); ++k) narrowed.append(entries + k * sizeof(Entry), width);
  return from_bytes(tensor, {narrowed});
}

uint64_t to_byte_count(const onnx::StringStringEntryProto& entry) {
  const std::string& digits = entry.value();
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    refuse("its external data has the {} '{}'", entry.key(), digits);
  }
  return number;
}

Constant from_external(const Constant& tensor, const onnx::TensorProto& proto,
                       ExternalData* external) {
  if (external == nullptr) refuse("external data is read only for the tensors of a model");
  std::string location;
  uint64_t offset = 0;
  uint64_t length = stored_bytes(tensor);
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = to_byte_count(entry);
    if (entry.key() == "length") length = to_byte_count(entry);
  }
  const SharedBytes& file = external->open(location);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    refuse(
        "its external data file '{}' is too short: it has {} bytes, and {} are needed from {} on",
        location, file.bytes.size(), length, offset);
  }
  return from_bytes(tensor, {file.bytes.substr(offset, length), file.owner, file.is_mapped});
}

Constant from_dense(const onnx::TensorProto& proto, const TensorSource& source) {
  const Constant tensor = describe(to_element_type(proto.data_type()), proto.dims());
  if (proto.has_segment()) refuse("tensors stored in segments are not supported");
  if (tensor.type == ir::kString) {
    const auto& strings = proto.string_data();
    require_amount(tensor, strings.size(), tensor.count(), "strings");
    return Constant::of_strings(tensor.shape, {strings.begin(), strings.end()});
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return from_external(tensor, proto, source.external);
  }
  if (proto.has_raw_data()) return from_bytes(tensor, {proto.raw_data(), source.owner});
  switch (tensor.type) {
    case ir::kFloat32: return from_field(tensor, proto.float_data(), source);
    case ir::kFloat64: return from_field(tensor, proto.double_data(), source);
    case ir::kInt64: return from_field(tensor, proto.int64_data(), source);
    case ir::kUInt32:
    case ir::kUInt64: return from_field(tensor, proto.uint64_data(), source);
    default: return from_field(tensor, proto.int32_data(), source);
  }
}

// Sparse indices are either offsets or rows of coordinates.
int64_t sparse_offset(const Constant& dense, const Constant& indices, int64_t entry) {
  const std::vector<int64_t> extents =
      indices.shape.size() == 1 ? std::vector{dense.count()} : dense.shape;
  int64_t offset = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t index = indices.elements<int64_t>()[entry * extents.size() + axis];
    if (index < 0 || index >= extents[axis]) refuse("its sparse index {} is out of range", index);
    offset = offset * extents[axis] + index;
  }
  return offset;
}

Constant from_sparse(const onnx::SparseTensorProto& proto, const TensorSource& source) {
  const Constant values = from_dense(proto.values(), source);
  const Constant indices = from_dense(proto.indices(), source);
  const Constant layout = describe(values.type, proto.dims());
  if (values.type == ir::kString) refuse("sparse tensors of strings are not supported");
  if (layout.bytes() > kMaxSparseBytes) {
    refuse("it is sparse and would take {} bytes; the limit is {}", layout.bytes(),
           kMaxSparseBytes);
  }
  const int64_t count = values.count();
  const bool fits = indices.shape == std::vector{count} ||
                    indices.shape == std::vector<int64_t>{count, proto.dims_size()};
  if (indices.type != ir::kInt64 || !fits) refuse("its sparse indices do not match its values");

  void* data = nullptr;
  Constant dense = Constant::allocate(layout.type, layout.shape, &data);
  const int64_t width = size_of(dense.type);
  for (int64_t entry = 0; entry < count; ++entry) {
    std::memcpy(static_cast<char*>(data) + sparse_offset(dense, indices, entry) * width,
                static_cast<const char*>(values.storage.get()) + entry * width, width);
  }
  return dense;
}

Constant with_name_in_errors(const std::string& name, FunctionRef<Constant()> convert) {
  try {
    return convert();
  } catch (const CompileError& error) {
    refuse("tensor '{}': {}", name, error.what());
  }
}

}  // namespace

Constant to_constant(const onnx::TensorProto& proto, const TensorSource& source) {
  return with_name_in_errors(proto.name(), [&] { return from_dense(proto, source); });
}

Constant to_constant(const onnx::SparseTensorProto& proto, const TensorSource& source) {
  return with_name_in_errors(proto.values().name(), [&] { return from_sparse(proto, source); });
}

ir::Type to_element_type(int64_t data_type) {
  const auto number = static_cast<int32_t>(data_type);
  if (number != data_type || !onnx::TensorProto::DataType_IsValid(number)) {
    refuse("{} is not an ONNX element type", data_type);
  }
  const auto type = static_cast<ir::Type>(number);
  if (size_of(type) == 0) {
    refuse("the element type {} is not supported", onnx::TensorProto::DataType_Name(number));
  }
  return type;
}

}  // namespace onnxc::frontend
