// The operators of ai.onnx.ml that prepare features and labels.

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/tables.h"

namespace onnxc::frontend {
namespace {

// A table with one value for each feature of x, or one for all, in a shape that broadcasts to x.
Tensor per_feature(Tensor table, Tensor x, const std::string& what) {
  if (!table) refuse("{} is missing", what);
  if (proven(eq(table.count(), 1))) return reshape(table, {});
  require_equal(x.dim(-1), table.dim(0), "the number of features for " + what);
  return table;
}

void array_feature_extractor(Op& op) {
  const Tensor x = as_rows(op.input(0));
  const Tensor indices = reshape(op.input(1), {op.input(1).count()});
  const int axis = x.rank() - 1;
  const Shape shape = with(x.shape(), axis, indices.dim(0));
  require(x.dim(axis) > 0 || eq(product(shape), 0), "it selects from an empty axis");
  op.set_output(compute(shape, x.type(), [&](const Index& index) {
    return x(with(index, axis, checked_index(indices(index[axis]), x.dim(axis))));
  }));
}

void binarizer(Op& op) {
  const Tensor x = op.input(0);
  const double threshold = op.real("threshold");
  const Type compared = is_float(x.type()) ? x.type() : kFloat64;
  op.set_output(map(x, x.type(), [&](Expr value) { return cast(value, compared) > threshold; }));
}

void feature_vectorizer(Op& op) {
  const std::vector<int64_t> widths = op.integers("inputdimensions");
  if (std::ssize(widths) != op.input_count()) {
    refuse("inputdimensions has {} entries, expected {}", widths.size(), op.input_count());
  }
  Tensors parts;
  for (int k = 0; k < op.input_count(); ++k) {
    const Tensor rows = as_rows(op.input(k));
    const Tensor x = reshape(rows, {rows.dim(0), product(without(rows.shape(), 0))});
    const Shape shape = {x.dim(0), as_size(widths[k], "an entry of inputdimensions")};
    parts.push_back(compute(shape, kFloat32, [&](const Index& index) {
      return select(index[1] < x.dim(1), cast(x(index), kFloat32), 0.0);
    }));
  }
  op.set_output(concat(parts, 1));
}

void imputer(Op& op) {
  const Tensor x = op.input(0);
  const Tensor imputed = one_table_of(op, {"imputed_value_floats", "imputed_value_int64s"});
  const Expr real = op.real("replaced_value_float");
  const Expr integer = op.integer("replaced_value_int64");
  const Expr replaced = cast(is_float(imputed.type()) ? real : integer, x.type());
  op.set_output(map(
      x, per_feature(imputed, x, "the imputed values"), x.type(), [&](Expr value, Expr substitute) {
        const Expr is_missing = proven(is_nan(replaced)) ? is_nan(value) : eq(value, replaced);
        return select(is_missing, cast(substitute, x.type()), value);
      }));
}

void scaler(Op& op) {
  Tensor x = op.input(0);
  const Type type = x.type() == kFloat64 ? kFloat64 : kFloat32;
  x = cast(x, type);
  for (const auto& [name, primitive] :
       {std::pair("offset", Primitive::kSub), {"scale", Primitive::kMul}}) {
    const Tensor table = attribute_table(op, name);
    if (!table) continue;
    x = map(x, per_feature(table, x, name), type,
            [&](Expr value, Expr factor) { return apply(primitive, value, cast(factor, type)); });
  }
  op.set_output(cast(x, kFloat32));
}

Tensor norm_of(Tensor x, const std::string& kind) {
  const std::vector axes = {normalize_axis(-1, x.rank())};
  if (kind == "MAX") return reduce_axes(Primitive::kMax, x, axes);
  if (kind != "L1" && kind != "L2") refuse("norm is '{}', expected MAX, L1 or L2", kind);
  const bool is_l2 = kind == "L2";
  const Tensor terms =
      map(x, kFloat32, [&](Expr value) { return is_l2 ? square(value) : abs(value); });
  return map(reduce_axes(Primitive::kAdd, terms, axes), kFloat32,
             [&](Expr total) { return is_l2 ? sqrt(total) : total; });
}

void normalizer(Op& op) {
  const Tensor x = cast(op.input(0), kFloat32);
  op.set_output(map(x, norm_of(x, op.string("norm")), kFloat32, [](Expr value, Expr norm) {
    return select(eq(norm, 0.0), value, value / norm);
  }));
}

void one_hot_encoder(Op& op) {
  const Tensor categories = one_table_of(op, {"cats_int64s", "cats_strings"});
  const Tensor x = op.input(0);
  const Tensor found = find_keys(x.type() == kString ? x : cast(x, kInt64), categories);
  const Expr count = categories.dim(0);
  if (!op.flag("zeros")) {
    const Tensor unknown = scalar_tensor(sum(
        found.shape(), [&](const Index& index) { return cast(eq(found(index), count), kInt64); }));
    const Expr unknown_count = read_scalar(unknown);
    require(eq(unknown_count, 0), "{} values are not among its categories", {unknown_count});
  }
  op.set_output(compute(inserted(x.shape(), x.rank(), count), kFloat32, [&](const Index& index) {
    return eq(found(without(index, x.rank())), index.back());
  }));
}

// The default that goes with values of this type.
Tensor default_for(Op& op, Type type) {
  for (const char* name : {"default_string", "default_int64", "default_float"}) {
    op.has_no_effect(name);
  }
  if (const Tensor given = attribute_table(op, "default_tensor")) {
    if (given.type() != type) refuse("default_tensor has type {}, expected {}", given.type(), type);
    return slice(given, 0, 0, 1);
  }
  if (type == kString) return attribute_table(op, "default_string");
  return cast(attribute_table(op, is_float(type) ? "default_float" : "default_int64"), type);
}

void map_labels(Op& op, Tensor keys, Tensor values) {
  require_equal(values.dim(0), keys.dim(0), "the number of values");
  const Tensor table = concat({values, default_for(op, values.type())}, 0);
  op.set_output(map(find_keys(op.input(0), keys), values.type(),
                    [&](Expr position) { return table(position); }));
}

void map_either_way(Op& op, Tensor strings, Tensor integers) {
  const bool from_strings = op.input(0).type() == kString;
  map_labels(op, from_strings ? strings : integers, from_strings ? integers : strings);
}

void category_mapper(Op& op) {
  map_either_way(op, one_table_of(op, {"cats_strings"}), one_table_of(op, {"cats_int64s"}));
}

void label_encoder_by_position(Op& op) {
  const Tensor classes = one_table_of(op, {"classes_strings"});
  map_either_way(op, classes,
                 compute(classes.shape(), kInt64, [](const Index& index) { return index[0]; }));
}

void label_encoder(Op& op) {
  const auto table = [&](const std::string& prefix) {
    return one_table_of(
        op, {prefix + "_strings", prefix + "_int64s", prefix + "_floats", prefix + "_tensor"});
  };
  const Tensor keys = table("keys");
  map_labels(op, keys, table("values"));
}

const Family kFeatures([](KernelTable& table) {
  table.add("ArrayFeatureExtractor", {1}, array_feature_extractor, kMlDomain);
  table.add("Binarizer", {1}, binarizer, kMlDomain);
  table.add("CategoryMapper", {1}, category_mapper, kMlDomain);
  table.add("FeatureVectorizer", {1}, feature_vectorizer, kMlDomain);
  table.add("Imputer", {1}, imputer, kMlDomain);
  table.add("LabelEncoder", {1}, label_encoder_by_position, kMlDomain);
  table.add("LabelEncoder", {2, 4}, label_encoder, kMlDomain);
  table.add("Normalizer", {1}, normalizer, kMlDomain);
  table.add("OneHotEncoder", {1}, one_hot_encoder, kMlDomain);
  table.add("Scaler", {1}, scaler, kMlDomain);
});

}  // namespace
}  // namespace onnxc::frontend
