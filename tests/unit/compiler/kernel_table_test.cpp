#include "compiler/frontend/kernel_table.h"

#include <gtest/gtest.h>

#include "compiler/frontend/extensions.h"
#include "compiler/frontend/operator_list.h"
#include "compiler/frontend/schemas.h"

namespace onnxc::frontend {
namespace {

TEST(KernelTable, AccountsForEverySchemaVersion) {
  const std::vector<OperatorSupport> operators = list_operators();
  ASSERT_GT(operators.size(), 200U);
  for (const OperatorSupport& entry : operators) {
    EXPECT_EQ(entry.missing, std::vector<int>()) << entry.domain << " " << entry.name;
  }
}

TEST(KernelTable, HoldsOnlySchemaVersionsAndEachOnce) {
  for (const KernelRow& row : kernel_table().rows()) {
    EXPECT_NE(static_cast<bool>(row.lowering), !row.unsupported_reason.empty()) << row.name;
    if (row.domain == kMicrosoftDomain) continue;
    for (const int version : row.versions) {
      const std::optional<SchemaInfo> schema = find_schema(row.domain, row.name, version);
      ASSERT_TRUE(schema.has_value()) << row.name << " " << version;
      EXPECT_EQ(schema->version, version) << row.name;
      EXPECT_EQ(kernel_table().find(row.domain, row.name, version), &row) << row.name;
    }
  }
}

}  // namespace
}  // namespace onnxc::frontend
