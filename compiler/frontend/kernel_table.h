#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

using Lowering = std::function<void(Op&)>;

inline constexpr const char* kStandardDomain = "";
inline constexpr const char* kMlDomain = "ai.onnx.ml";

struct KernelRow {
  std::string domain;
  std::string name;
  std::vector<int> versions;  // each a schema's since_version
  Lowering lowering;          // empty when these versions are unsupported
  std::string unsupported_reason;
};

// One row per operator, shared by every target and element type.
class KernelTable {
 public:
  void add(std::string name, std::vector<int> versions, Lowering lowering,
           std::string domain = kStandardDomain);
  void add_unsupported(std::string name, std::vector<int> versions, std::string reason,
                       std::string domain = kStandardDomain);

  const std::vector<KernelRow>& rows() const { return rows_; }
  const KernelRow* find(const std::string& domain, const std::string& name, int version) const;

 private:
  std::vector<KernelRow> rows_;
};

const KernelTable& kernel_table();

// Each file in operators/ defines one of these, and the build links them all:
//   const Family kPooling([](KernelTable& table) { table.add("MaxPool", {1, 8}, max_pool); });
struct Family {
  explicit Family(void (*add_rows)(KernelTable&));
};

}  // namespace onnxc::frontend
