// Prints what long loops and many runs cost, a name and a number to a line.

#include <malloc.h>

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
  for (const long trips : {10, 1'000, 100'000}) {
    std::printf("steady_allocations_%ld %ld\n", trips, allocations_in(kSteady, trips));
    std::printf("growing_allocations_%ld %ld\n", trips, allocations_in(kGrowing, trips));
  }
  run_with_changing_shapes();
}
