// Prints what long loops and many runs cost, a name and a number to a line.

#include <malloc.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "../package/programs/allocation_counter.h"
#include "runner.h"

namespace {

long allocations_in(Task task, int64_t trips) {
  Runner runner;
  const long before = allocations;
  runner.run(task, trips, 3);
  return allocations - before;
}

// Of this thread alone, so that other processes do not count.
double microseconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e6 * static_cast<double>(now.tv_sec) + 1e-3 * static_cast<double>(now.tv_nsec);
}

double time_to_append(int64_t trips) {
  Runner runner;
  double least = INFINITY;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double start = microseconds();
    runner.run(kGrowing, trips, 2);
    least = std::min(least, microseconds() - start);
  }
  return least;
}

size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void run_with_changing_shapes() {
  Runner runner;
  std::minstd_rand random;
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random()) % most; };
  for (int run = 1; run <= 100'000; ++run) {
    runner.run(up_to(3) - 1, up_to(12), up_to(24));
    // A failed run must leave nothing behind either.
    if (run % 10 == 0 && runner.attempt(kLayers, 0, 0).ok()) std::exit(1);
    if (run == 10'000 || run == 100'000) std::printf("heap_%d %zu\n", run, heap_bytes());
  }
}

}  // namespace

int main() {
  for (const long trips : {10, 1'000, 10'000, 100'000}) {
    std::printf("steady_allocations_%ld %ld\n", trips, allocations_in(kSteady, trips));
    std::printf("growing_allocations_%ld %ld\n", trips, allocations_in(kGrowing, trips));
    std::printf("growing_time_%ld %.1f\n", trips, time_to_append(trips));
  }
  run_with_changing_shapes();
}
