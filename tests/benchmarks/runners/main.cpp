// usage: RUNNER MODEL THREADS fp32|bf16 OUTPUT_PREFIX [TYPE "DIM DIM ..." FILE]...
//
// Prints a line after the first run, and another once its outputs are in files. Then, for each
// number of seconds on stdin, runs for that long and prints the median time in microseconds.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "runner.h"

namespace {

constexpr double kShortestSampleSeconds = 20e-6;

Input read_input(const char* type, const char* shape, const char* path) {
  std::istringstream dims(shape);
  Input input{std::stoi(type),
              {std::istream_iterator<int64_t>(dims), {}},
              std::vector<char>(std::filesystem::file_size(path))};
  std::ifstream(path, std::ios::binary).read(input.bytes.data(), std::ssize(input.bytes));
  return input;
}

// Runs that are too short for the clock are timed in groups.
double median_microseconds(Runner& runner, double seconds) {
  std::vector<double> samples;
  for (int group = 1; seconds > 0;) {
    const auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < group; ++k) runner.run();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    samples.push_back(1e6 * elapsed.count() / group);
    seconds -= elapsed.count();
    if (elapsed.count() < kShortestSampleSeconds) group *= 2;
  }
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  Job job{argv[1], std::stoi(argv[2]), argv[3] == std::string("bf16"), {}};
  for (int k = 5; k + 2 < argc; k += 3) {
    job.inputs.push_back(read_input(argv[k], argv[k + 1], argv[k + 2]));
  }
  const std::unique_ptr<Runner> runner = make_runner(job);
  runner->run();
  std::cout << "ran" << std::endl;

  int position = 0;
  for (const std::string_view bytes : runner->outputs()) {
    std::ofstream(argv[4] + std::to_string(position++), std::ios::binary) << bytes;
  }
  std::cout << "saved" << std::endl;

  for (double seconds; std::cin >> seconds;) {
    std::cout << median_microseconds(*runner, seconds) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
