#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/driver/data.h"
#include "compiler/options.h"

// One function per command. Each throws on a fault in its input, and returns false when a check
// failed that it has already reported.
namespace onnxc::driver {

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

enum class OutputKind { kCppSource, kCudaSource, kSharedLibrary, kStaticLibrary };

struct CompileRequest {
  std::string model;
  std::string output;
  OutputKind kind = OutputKind::kCppSource;
  std::string depfile;
};

// What the commands that execute a model share.
struct Execution {
  int threads = 1;
  uint64_t seed = 0;
};

struct RunRequest {
  std::string model;
  NamedFiles inputs;
  std::string output_folder;
  Execution execution;
};

struct VerifyRequest {
  std::vector<std::string> folders;
  Tolerance tolerance;
  int jobs = 1;
  unsigned timeout_seconds = 300;
  Execution execution;
};

struct BenchRequest {
  std::string model_or_folder;
  NamedFiles inputs;
  double seconds = 1;
  bool json = false;
  Execution execution;
};

struct InspectRequest {
  std::string model;
  bool json = false;
  bool dot = false;
};

bool compile(const CompileRequest& request, Options options);
bool run(const RunRequest& request, const Options& options);
bool verify(const VerifyRequest& request, const Options& options);
bool bench(const BenchRequest& request, const Options& options);
bool inspect(const InspectRequest& request, const Options& options);
bool print_operators();

}  // namespace onnxc::driver
