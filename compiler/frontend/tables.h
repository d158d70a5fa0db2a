#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/op.h"

// Constant tables made from attributes, and searching and sorting.
namespace onnxc::frontend {

template <class T>
Tensor table_of(Type type, const std::vector<T>& values) {
  return constant_tensor(Constant::copy_of(type, {std::ssize(values)}, values.data()));
}
inline Tensor table_of(const std::vector<float>& values) { return table_of(kFloat32, values); }
inline Tensor table_of(const std::vector<int64_t>& values) { return table_of(kInt64, values); }
inline Tensor table_of(const std::vector<std::string>& values) {
  return constant_tensor(Constant::of_strings({std::ssize(values)}, values));
}

// The list or tensor attribute as a vector; null when it is absent or empty.
Tensor attribute_table(Op& op, const std::string& name);
// The one of these attributes that the node sets.
Tensor one_table_of(Op& op, const std::vector<std::string>& names);

// ai.onnx.ml takes a vector as one row.
inline Tensor as_rows(Tensor x) { return x.rank() < 2 ? reshape(x, {1, x.count()}) : x; }

// The stable order that sorts the rows of a matrix lexicographically.
Tensor sort_rows(Tensor rows);

// For each element of x, its last position among the constant `keys`, or else their count.
// NaN finds NaN.
Tensor find_keys(Tensor x, Tensor keys);

}  // namespace onnxc::frontend
