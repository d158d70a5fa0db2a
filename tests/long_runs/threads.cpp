// Runs a model on each of eight threads at once, and cancels endless loops from another.

#include <algorithm>
#include <thread>

#include "runner.h"

namespace {

std::vector<float> results_of_each_task(int threads) {
  Runner runner(threads);
  std::vector<float> results;
  for (const int64_t rows : {kMostRows, int64_t{1}, int64_t{37}}) {
    for (const Task task : {kSteady, kGrowing, kLayers}) {
      runner.run(task, 5, rows);
      results.insert(results.end(), runner.out.y.begin(), runner.out.y.end());
    }
  }
  return results;
}

bool are_close(float a, float b) { return std::abs(a - b) <= 1e-5F; }

int count_threads_that_agree() {
  std::vector<std::vector<float>> results(8);
  {
    std::vector<std::jthread> callers;
    for (int k = 0; k < 8; ++k) {
      callers.emplace_back([&results, k] { results[k] = results_of_each_task(1 + k % 3); });
    }
  }
  const std::vector<float> alone = results_of_each_task(1);
  return static_cast<int>(std::ranges::count_if(
      results, [&](const auto& own) { return std::ranges::equal(own, alone, are_close); }));
}

void cancel_endless_loop() {
  Runner runner(2);
  {
    const std::jthread canceller([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        runner.model.cancel();
      }
    });
    std::puts(runner.attempt(kSteady, INT64_MAX, kMostRows).message());
  }
  runner.run(kSteady, 3, 2);
}

}  // namespace

int main() {
  std::printf("%d threads agree\n", count_threads_that_agree());
  cancel_endless_loop();
}
