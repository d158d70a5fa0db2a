#pragma once

#include <string>
#include <vector>

#include "compiler/driver/files.h"
#include "compiler/driver/toolchain.h"
#include "compiler/options.h"

namespace onnxc::driver {

// Turns models into shared libraries for this machine, and keeps those in a bounded cache. Forked
// workers may share one builder, since its state is on disk.
class LibraryBuilder {
 public:
  explicit LibraryBuilder(Options options);
  ~LibraryBuilder();

  // Generates the source of the model, whose C ABI takes `name` as its prefix. Returns how many
  // of its nodes fall back to the host.
  int translate(const std::string& model_path, const std::string& name) const;

  // The path of one library that holds these translated models. Throws ProgramFailed.
  std::string build(const std::vector<std::string>& names) const;

  std::string source_path(const std::string& name) const;
  std::string external_weights_path(const std::string& name) const;

 private:
  Options options_;
  Toolchain toolchain_;
  std::string fingerprint_;
  std::string cache_folder_;
  ScratchFolder sources_;
};

}  // namespace onnxc::driver
