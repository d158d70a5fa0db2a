#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace onnxc {

enum class Target { kCpu, kCuda };
enum class Precision { kFp32, kTf32, kBf16, kFp16 };
enum class WeightStorage { kAutomatic, kInline, kEmbed, kExternal };

// The user's function for an operator of their own domain; see onnxc/custom.h.
struct CustomOperator {
  std::string domain;
  std::string op_type;
  std::string function;
  bool on_host = false;  // in a CUDA model too
};

struct Options {
  std::string name = "model";  // C++ namespace and C prefix
  Target target = Target::kCpu;
  std::string cpu = "portable";  // or the one instruction set to build: avx512, avx2, baseline
  std::string cuda_arch;
  Precision precision = Precision::kFp32;
  WeightStorage weights = WeightStorage::kAutomatic;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  std::vector<CustomOperator> custom_operators;
  bool optimize = true;  // off: no fusion or rewriting, as a reference for finding faults
  bool profile = false;  // time each kernel
  bool dump_ir = false;  // print the IR to stderr after each pass
};

}  // namespace onnxc
