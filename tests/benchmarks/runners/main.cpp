// usage: RUNNER MODEL THREADS COPIES fp32|bf16 OUTPUT_PREFIX [TYPE "DIM DIM ..." FILE]...
//
// Prints a line after the first run, and another once its outputs are in files. Then, for each
// number of seconds on stdin, runs for that long and prints the median time in microseconds.
// The copies of the model take turns, each with inputs and outputs of its own.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "runner.h"

namespace {

using Runners = std::vector<std::unique_ptr<Runner>>;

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
double median_microseconds(const Runners& runners, double seconds) {
  std::vector<double> samples;
  size_t turn = 0;
  for (int group = 1; seconds > 0;) {
    const auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < group; ++k) {
      runners[turn]->run();
      if (++turn == runners.size()) turn = 0;
    }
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
  std::vector<Job> jobs(std::stoi(argv[3]),
                        {argv[1], std::stoi(argv[2]), argv[4] == std::string("bf16"), {}});
  Runners runners;
  for (Job& job : jobs) {
    for (int k = 6; k + 2 < argc; k += 3) {
      job.inputs.push_back(read_input(argv[k], argv[k + 1], argv[k + 2]));
    }
    runners.emplace_back(make_runner(job))->run();
  }
  std::cout << "ran" << std::endl;

  int position = 0;
  for (const std::string_view bytes : runners.front()->outputs()) {
    std::ofstream(argv[5] + std::to_string(position++), std::ios::binary) << bytes;
  }
  std::cout << "saved" << std::endl;

  for (double seconds; std::cin >> seconds;) {
    std::cout << median_microseconds(runners, seconds) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
