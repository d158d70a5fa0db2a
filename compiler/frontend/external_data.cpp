#include "compiler/frontend/external_data.h"

#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <filesystem>

#include "compiler/support/error.h"

namespace onnxc::frontend {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A download cache links the model and its data into one folder of blobs, so the folder that the
// model file really lies in counts as the model's too.
bool stays_beside(const fs::path& file, const fs::path& model) {
  const fs::path real = fs::canonical(file);
  return is_within(real, fs::canonical(fs::absolute(model).parent_path())) ||
         real.parent_path() == fs::canonical(model).parent_path();
}

}  // namespace

SharedBytes map_file(const std::string& path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file) refuse("cannot read '{}': {}", path, file.getError().message());
  const std::string_view bytes = (*file)->getBuffer();
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("'{}' is a Git LFS pointer, not the file itself; fetch it with 'git lfs pull'", path);
  }
  const bool is_mapped = (*file)->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap;
  return {bytes, std::move(*file), is_mapped};
}

const SharedBytes& ExternalData::open(const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (const auto found = files_.find(relative); found != files_.end()) return found->second;

  if (relative.empty()) refuse("its external data has no location");
  const fs::path file = fs::path(model_path_).parent_path() / relative;
  const bool leaves = relative.has_root_path() || *relative.begin() == "..";
  std::error_code unreadable;
  if (!leaves && !fs::is_regular_file(file, unreadable)) {
    refuse("its external data file '{}' is missing", file.string());
  }
  if (leaves || !stays_beside(file, model_path_)) {
    refuse("its external data '{}' lies outside the model's folder", location);
  }
  paths_.push_back(file);
  return files_[relative] = map_file(file);
}

}  // namespace onnxc::frontend
