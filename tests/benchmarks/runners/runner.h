#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Each runtime is timed by its own program, which is main.cpp and one Runner.

struct Input {
  int type;  // a TensorProto.DataType
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};

struct Job {
  std::string model_path;
  int threads;
  bool bf16;
  std::vector<Input> inputs;
};

// Failures throw.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run() = 0;
  virtual std::vector<std::string_view> outputs() = 0;  // the bytes of each
};

// `job` outlives the runner.
std::unique_ptr<Runner> make_runner(Job& job);
