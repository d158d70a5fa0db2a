#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/support/function_ref.h"

namespace onnxc::codegen {

// Lays out the constants that generated code reads. Numbers go in one block of weights, 64-byte
// aligned and each distinct content once; strings become arrays in the source.
class WeightTable {
 public:
  // An expression of type `const T*` that is valid inside execute().
  std::string address_of(const ir::Constant& constant, ir::Device device);
  // An array of strings or int64 in the source, for what must be readable before the weights are.
  std::string array_of(const ir::Constant& constant);

  // Hands over the block's bytes in order.
  void stream(FunctionRef<void(std::string_view)> write) const;
  int64_t bytes() const { return bytes_; }
  uint64_t hash() const { return hash_; }
  const std::string& array_definitions() const { return array_definitions_; }

 private:
  struct Entry {
    ir::Constant constant;
    int64_t offset;
  };
  using StorageKey = std::pair<const void*, int64_t>;

  int64_t offset_of(const ir::Constant& constant);

  std::vector<Entry> entries_;
  std::map<StorageKey, Entry> by_storage_;  // holds each storage, so no address is used twice
  std::unordered_multimap<uint64_t, size_t> by_content_;
  int64_t bytes_ = 0;
  uint64_t hash_ = 0;
  std::unordered_map<std::string, std::string> array_names_;
  std::string array_definitions_;
};

}  // namespace onnxc::codegen
