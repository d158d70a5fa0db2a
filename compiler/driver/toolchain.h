#pragma once

#include <string>

#include "compiler/driver/process.h"
#include "compiler/options.h"

namespace onnxc::driver {

// The C++ or CUDA compiler, with the runtime that lies beside this program.
class Toolchain {
 public:
  explicit Toolchain(const Options& options);

  // `source` is an absolute path, and its folder holds its header and weights. Each library holds
  // the parts of the runtime that it needs. Both throw ProgramFailed.
  void build_shared_library(const std::string& source, const std::string& library) const;
  void build_static_library(const std::string& source, const std::string& library) const;

  // Changes whenever the same source could give another library.
  std::string fingerprint() const;

 private:
  Words for_host_compiler(const Words& flags) const;
  void compile(const std::string& source, const std::string& object) const;

  bool is_cuda_;
  Words compiler_;
  Words flags_;
  std::string include_folder_;
  Words archives_;  // in link order
};

std::string hash_of(const std::string& bytes);

}  // namespace onnxc::driver
