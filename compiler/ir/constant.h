#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/expr.h"

namespace onnxc::ir {

// Immutable tensor contents, dense and row-major in the run-time layout of `type`. Copies share
// the storage, which for strings also owns their bytes.
struct Constant {
  Type type = kFloat32;
  std::vector<int64_t> shape;
  std::shared_ptr<const void> storage;
  bool is_mapped = false;  // from a file

  // Zero-filled; `data` receives the address to write to.
  static Constant allocate(Type type, std::vector<int64_t> shape, void** data);
  static Constant copy_of(Type type, std::vector<int64_t> shape, const void* data);
  static Constant of_strings(std::vector<int64_t> shape, std::vector<std::string> strings);

  int64_t count() const;
  int64_t bytes() const { return count() * size_of(type); }
  // Gives back the memory of large mapped contents, until they are read again.
  void drop_pages() const;

  template <class T>
  std::span<const T> elements() const {
    return {static_cast<const T*>(storage.get()), static_cast<size_t>(count())};
  }
};

}  // namespace onnxc::ir
