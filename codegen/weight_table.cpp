#include "codegen/weight_table.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <cstring>

#include "codegen/writer.h"
#include "onnxc/memory.h"

namespace onnxc::codegen {
namespace {

uint64_t hash_of(const void* data, size_t bytes) {
  return llvm::xxh3_64bits(llvm::ArrayRef(static_cast<const uint8_t*>(data), bytes));
}

bool same_bytes(const ir::Constant& a, const ir::Constant& b) {
  return a.bytes() == b.bytes() &&
         (a.bytes() == 0 || std::memcmp(a.storage.get(), b.storage.get(), a.bytes()) == 0);
}

// Never empty, as C++ requires of an array.
std::string initializers_of(const ir::Constant& constant) {
  std::string lines;
  if (constant.type == ir::kString) {
    for (const String& string : constant.elements<String>()) {
      const std::string_view bytes(string.data, string.size);
      lines += text("    {{{}, {}}},\n", string_literal(bytes), string.size);
    }
  } else {
    ensure(constant.type == ir::kInt64, "an array in the source holds strings or int64");
    for (const int64_t number : constant.elements<int64_t>()) {
      lines += number == INT64_MIN ? "    INT64_MIN,\n" : text("    {},\n", number);
    }
  }
  return lines.empty() ? "    {},\n" : lines;
}

}  // namespace

std::string WeightTable::address_of(const ir::Constant& constant, ir::Device device) {
  if (constant.type == ir::kString) return array_of(constant);
  return text("{}.weights<{}>({})", device == ir::Device::kGpu ? "device" : "host",
              ir::cpp_type(constant.type), offset_of(constant));
}

std::string WeightTable::array_of(const ir::Constant& constant) {
  const std::string type = ir::cpp_type(constant.type);
  const std::string initializers = initializers_of(constant);
  const auto [entry, is_new] =
      array_names_.try_emplace(type + initializers, text("kArray{}", array_names_.size()));
  if (is_new) {
    array_definitions_ +=
        text("[[maybe_unused]] const {} {}[] = {{\n{}}};\n\n", type, entry->second, initializers);
  }
  return entry->second;
}

int64_t WeightTable::offset_of(const ir::Constant& constant) {
  const auto [known, is_new] =
      by_storage_.try_emplace({constant.storage.get(), constant.bytes()}, Entry{constant, bytes_});
  int64_t& offset = known->second.offset;
  if (!is_new) return offset;

  const uint64_t content_hash = hash_of(constant.storage.get(), constant.bytes());
  constant.drop_pages();
  for (auto [twin, end] = by_content_.equal_range(content_hash); twin != end; ++twin) {
    const Entry& entry = entries_[twin->second];
    if (same_bytes(entry.constant, constant)) return offset = entry.offset;
  }
  by_content_.emplace(content_hash, entries_.size());
  entries_.push_back({constant, offset});
  // An empty constant takes room too, so that its address is not null.
  constexpr int64_t kUnit = kAlignment;
  bytes_ += (std::max<int64_t>(constant.bytes(), 1) + kUnit - 1) / kUnit * kUnit;
  const uint64_t chain[] = {hash_, content_hash};
  hash_ = hash_of(chain, sizeof chain);
  return offset;
}

void WeightTable::stream(FunctionRef<void(std::string_view)> write) const {
  constexpr char kZeros[kAlignment] = {};
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto& [constant, offset] = entries_[i];
    const int64_t end = i + 1 < entries_.size() ? entries_[i + 1].offset : bytes_;
    write(
        {static_cast<const char*>(constant.storage.get()), static_cast<size_t>(constant.bytes())});
    constant.drop_pages();
    write({kZeros, static_cast<size_t>(end - offset - constant.bytes())});
  }
}

}  // namespace onnxc::codegen
