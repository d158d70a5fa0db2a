#include "compiler/driver/value_proto.h"

#include <onnx/onnx_pb.h>
// onnx_pb.h defines the macros that this generated header needs.
#include <onnx/onnx-data.pb.h>

#include <algorithm>

#include "compiler/frontend/tensor_proto.h"
#include "compiler/support/error.h"
#include "onnxc/key_order.h"

namespace onnxc::driver {
namespace {

template <class Message>
Message parse(const std::string& contents, const char* kind) {
  Message message;
  if (!message.ParseFromString(contents)) refuse("it is not an ONNX {}", kind);
  return message;
}

Data to_sequence(const onnx::SequenceProto& proto) {
  if (proto.elem_type() > onnx::SequenceProto::TENSOR) refuse("it is not a sequence of tensors");
  Data sequence{Data::Kind::kSequence};
  for (const auto& tensor : proto.tensor_values()) {
    sequence.tensors.push_back(frontend::to_constant(tensor));
  }
  return sequence;
}

int64_t position_of_key(const onnx::MapProto& map, const onnxc_port& port, int64_t k) {
  if (port.key_type == ONNXC_INT64) {
    return std::ranges::find(map.keys(), static_cast<const int64_t*>(port.keys)[k]) -
           map.keys().begin();
  }
  const onnxc_string key = static_cast<const onnxc_string*>(port.keys)[k];
  return std::ranges::find(map.string_keys(), std::string_view(key.data, key.size)) -
         map.string_keys().begin();
}

// As the C ABI gives a sequence of maps: a row per map and a column per key.
Data to_table(const onnx::SequenceProto& proto, const onnxc_port& port) {
  std::vector<float> table;
  for (const onnx::MapProto& map : proto.map_values()) {
    const Data values = to_sequence(map.values());
    for (int64_t k = 0; k < port.key_count; ++k) {
      const int64_t position = position_of_key(map, port, k);
      if (std::ssize(values.tensors) != port.key_count || position >= port.key_count) {
        refuse("its maps do not have the model's keys");
      }
      const ir::Constant& value = values.tensors[position];
      if (value.count() != 1 || !ir::is_float(value.type)) refuse("its maps do not hold floats");
      table.push_back(static_cast<float>(number_at(value, 0)));
    }
  }
  return Data::of(
      ir::Constant::copy_of(ir::kFloat32, {proto.map_values_size(), port.key_count}, table.data()));
}

ir::Constant joined_scalars(const std::vector<ir::Constant>& scalars, ir::Type type) {
  std::vector<std::string> strings;
  std::string bytes;
  for (const ir::Constant& scalar : scalars) {
    if (scalar.type != type || scalar.count() != 1) {
      refuse("its map holds {}, expected one {} for each key", describe(scalar), type);
    }
    if (type == ir::kString) {
      strings.emplace_back(view_of(scalar.elements<String>()[0]));
    } else {
      bytes.append(static_cast<const char*>(scalar.storage.get()), scalar.bytes());
    }
  }
  const std::vector<int64_t> shape = {std::ssize(scalars)};
  return type == ir::kString ? ir::Constant::of_strings(shape, strings)
                             : ir::Constant::copy_of(type, shape, bytes.data());
}

}  // namespace

std::array<Data, 2> parse_map_proto(const std::string& contents, const onnxc_port& values) {
  const auto map = parse<onnx::MapProto>(contents, "map");
  if (map.key_type() != values.key_type) {
    refuse("it is not a map with {} keys", ir::Type{values.key_type});
  }
  const ir::Constant keys =
      values.key_type == ONNXC_STRING
          ? ir::Constant::of_strings({map.string_keys_size()},
                                     {map.string_keys().begin(), map.string_keys().end()})
          : ir::Constant::copy_of(ir::kInt64, {map.keys_size()}, map.keys().data());
  return {Data::of(keys),
          Data::of(joined_scalars(to_sequence(map.values()).tensors, ir::Type{values.type}))};
}

Data parse_value_proto(const std::string& contents, const onnxc_port& port) {
  if (port.flags & ONNXC_PORT_OPTIONAL) {
    const auto optional = parse<onnx::OptionalProto>(contents, "optional");
    if (optional.has_tensor_value())
      return Data::of(frontend::to_constant(optional.tensor_value()));
    return optional.has_sequence_value() ? to_sequence(optional.sequence_value()) : Data{};
  }
  if (port.flags & ONNXC_PORT_SEQUENCE || port.key_count > 0) {
    const auto sequence = parse<onnx::SequenceProto>(contents, "sequence");
    return port.key_count > 0 ? to_table(sequence, port) : to_sequence(sequence);
  }
  return Data::of(frontend::to_constant(parse<onnx::TensorProto>(contents, "tensor")));
}

}  // namespace onnxc::driver
