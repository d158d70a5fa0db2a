// The operators of ai.onnx.ml that take or give maps.

#include "compiler/frontend/graph_importer.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/tables.h"
#include "compiler/frontend/text.h"

namespace onnxc::frontend {
namespace {

void zip_map(Op& op) {
  const Tensor keys = one_table_of(op, {"classlabels_int64s", "classlabels_strings"});
  const Tensor x = as_rows(op.input(0));
  require_shape(x, {x.dim(0), keys.dim(0)}, "X");
  set_operand(op, 0,
              {.tensor = reshape(x, {x.dim(0), keys.dim(0)}), .map_keys = *constant_of(keys)});
}

// One row, with each value in its column. Columns past `width` are dropped, and of several values
// for one column the last wins.
Tensor spread_over_row(Tensor values, Tensor columns, Expr width, Tensor fill) {
  const Tensor entries = scatter(
      full({width}, kInt64, -1), values.shape(),
      [&](const Index& i) { return Write{{columns(i)}, i[0], columns(i) < width}; },
      Primitive::kMax);
  return compute({1, width}, values.type(), [&](const Index& i) {
    return select(entries(i[1]) < 0, fill(0), values(entries(i[1])));
  });
}

Tensor zeros_like(Tensor values) { return full({1}, values.type(), zero_of(values.type())); }

void dict_vectorizer(Op& op) {
  const Operand entries = input_operand(op, 0);
  const Tensor vocabulary = one_table_of(op, {"int64_vocabulary", "string_vocabulary"});
  op.set_output(spread_over_row(entries.tensor, find_keys(entries.keys, vocabulary),
                                vocabulary.dim(0), zeros_like(entries.tensor)));
}

void cast_map(Op& op) {
  constexpr Type kTypes[] = {kFloat32, kInt64, kString};
  const Type type = kTypes[read_choice(op, "cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"})];
  const Tensor keys = input_operand(op, 0).keys;
  Tensor values = op.input(0);
  if (type == kString) {
    values = to_text(values);
  } else {
    values = cast(values.type() == kString ? from_text(values, type) : values, type);
  }
  const Expr width = op.integer("max_map");
  if (read_choice(op, "map_form", {"DENSE", "SPARSE"}) == 0) {
    const Tensor order = sort_rows(reshape(keys, {keys.dim(0), 1}));
    return op.set_output(
        compute({1, keys.dim(0)}, type, [&](const Index& i) { return values(order(i[1])); }));
  }
  const Expr least = read_scalar(reduce_axes(Primitive::kMin, keys, std::vector{0}));
  require(least >= 0, "the key {} is negative", {least});
  // The specification names no padding for strings; this is onnxruntime's.
  const Tensor fill =
      type == kString ? table_of(std::vector<std::string>{"0.f"}) : zeros_like(values);
  op.set_output(spread_over_row(values, keys, as_size(width, "max_map"), fill));
}

const Family kMaps([](KernelTable& table) {
  table.add("CastMap", {1}, cast_map, kMlDomain);
  table.add("DictVectorizer", {1}, dict_vectorizer, kMlDomain);
  table.add("ZipMap", {1}, zip_map, kMlDomain);
});

}  // namespace
}  // namespace onnxc::frontend
