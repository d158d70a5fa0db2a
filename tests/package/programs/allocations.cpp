// Prints how many allocations warm runs of the model `busy` make, as its sizes go up and down.

#include <cstdio>
#include <vector>

#include "allocation_counter.h"
#include "busy.h"

int main() {
  const std::vector<float> data(300 * 64, 0.5f);
  busy::Model model({.threads = 2});
  busy::Outputs out;
  onnxc::TensorView<float> state(data, {64});
  const auto allocations_in = [&](int rounds) {
    const long before = allocations;
    for (int round = 0; round < rounds; ++round) {
      for (const int64_t rows : {300, 1, 17}) {
        const onnxc::Status status = model.run({.x = {data, {rows, 64}}, .state = state}, out);
        if (!status.ok() || out.rows.size() != static_cast<size_t>(rows)) return -1L;
        state = out.next_state;
      }
    }
    return allocations - before;
  };
  const bool cold_runs_allocate = allocations_in(4) > 0;
  const long warm = allocations_in(100);
  std::printf("%d %ld", cold_runs_allocate, warm);
}
