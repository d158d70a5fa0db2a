#include "compiler/frontend/kernel_table.h"

#include <algorithm>

namespace onnxc::frontend {
namespace {

KernelTable& shared_table() {
  static KernelTable table;
  return table;
}

}  // namespace

void KernelTable::add(std::string name, std::vector<int> versions, Lowering lowering,
                      std::string domain) {
  rows_.push_back({std::move(domain), std::move(name), std::move(versions), std::move(lowering)});
}

void KernelTable::add_unsupported(std::string name, std::vector<int> versions, std::string reason,
                                  std::string domain) {
  rows_.push_back({std::move(domain), std::move(name), std::move(versions), {}, std::move(reason)});
}

const KernelRow* KernelTable::find(const std::string& domain, const std::string& name,
                                   int version) const {
  const auto found = std::ranges::find_if(rows_, [&](const KernelRow& row) {
    return row.name == name && row.domain == domain && std::ranges::count(row.versions, version);
  });
  return found == rows_.end() ? nullptr : &*found;
}

const KernelTable& kernel_table() { return shared_table(); }

Family::Family(void (*add_rows)(KernelTable&)) { add_rows(shared_table()); }

}  // namespace onnxc::frontend
