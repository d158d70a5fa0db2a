#include "compiler/frontend/tables.h"

#include <algorithm>
#include <numeric>

#include "compiler/frontend/model.h"
#include "compiler/support/strings.h"
#include "onnxc/key_order.h"

namespace onnxc::frontend {
namespace {

template <class Key>
std::vector<int64_t> sorted_positions(const Constant& keys) {
  const std::span<const Key> values = keys.elements<Key>();
  std::vector<int64_t> positions(values.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, KeyOrder(), [&](int64_t k) { return values[k]; });
  return positions;
}

}  // namespace

Tensor attribute_table(Op& op, const std::string& name) {
  const OnnxAttribute* attribute = op.node().find(name);
  if (attribute == nullptr) return {};
  op.has_no_effect(name);
  if (!attribute->integers.empty()) return table_of(attribute->integers);
  if (!attribute->reals.empty()) return table_of(attribute->reals);
  if (!attribute->strings.empty()) return table_of(attribute->strings);
  if (!attribute->tensor || attribute->tensor->count() == 0) return {};
  Constant vector = *attribute->tensor;
  vector.shape = {vector.count()};
  return constant_tensor(vector);
}

Tensor one_table_of(Op& op, const std::vector<std::string>& names) {
  Tensors tables;
  for (const std::string& name : names) {
    if (const Tensor table = attribute_table(op, name)) tables.push_back(table);
  }
  if (tables.size() != 1) refuse("exactly one of {} must be set", join(names));
  return tables.front();
}

Tensor sort_rows(Tensor rows) {
  CallBuilder call("sort", "sort_rows", {rows.type()});
  call.scalar("rows", rows.dim(0)).scalar("width", rows.dim(1)).input("x", rows);
  const Tensor order = call.output("order", kInt64, {rows.dim(0)});
  call.finish();
  return order;
}

Tensor find_keys(Tensor x, Tensor keys) {
  const auto search_type = [](Type type) {
    return type == kString ? kString : is_float(type) ? kFloat64 : kInt64;
  };
  const Type type = search_type(keys.type());
  if (search_type(x.type()) != type) {
    refuse("the input has type {}, but the keys have type {}", x.type(), keys.type());
  }
  keys = cast(keys, type);
  const Constant& contents = *constant_of(keys);
  const std::vector<int64_t> order = type == kString  ? sorted_positions<String>(contents)
                                     : type == kInt64 ? sorted_positions<int64_t>(contents)
                                                      : sorted_positions<double>(contents);
  CallBuilder call("lookup", "find_keys", {type});
  call.input("x", cast(x, type)).scalar("count", x.count());
  call.input("keys", keys).input("order", table_of(order)).scalar("key_count", keys.dim(0));
  const Tensor positions = call.output("positions", kInt64, x.shape());
  call.host_only("tables of labels are searched on the host").finish();
  return positions;
}

}  // namespace onnxc::frontend
