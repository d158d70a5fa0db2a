#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace onnxc {

enum class Target { kCpu, kCuda };
enum class Precision { kFp32, kTf32, kBf16, kFp16 };
enum class WeightStorage { kAutomatic, kInline, kEmbed, kExternal };

struct Options {
  std::string name = "model";  // C++ namespace and C prefix
  Target target = Target::kCpu;
  std::string cpu = "portable";  // or the one instruction set to build: avx512, avx2, baseline
  std::string cuda_arch;
  Precision precision = Precision::kFp32;
  WeightStorage weights = WeightStorage::kAutomatic;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  bool optimize = true;  // off: no fusion or rewriting, as a reference for finding faults
  bool profile = false;  // time each kernel
  bool dump_ir = false;  // print the IR to stderr after each pass
};

}  // namespace onnxc
