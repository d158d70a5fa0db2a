#pragma once

#include <cstddef>
#include <string>

#include "compiler/support/function_ref.h"

namespace onnxc::driver {

struct Outcome {
  bool ok = false;
  std::string text;  // what the task returned, or why it failed
};

struct WorkerLimits {
  int jobs = 1;
  unsigned seconds_per_task = 0;  // 0 for no limit
};

// Runs task(0) to task(count - 1) in forked processes, so that one that throws, crashes or hangs
// fails alone. `finished` runs in this process, which must have no other thread.
void run_in_workers(size_t count, WorkerLimits limits, FunctionRef<std::string(size_t)> task,
                    FunctionRef<void(size_t, const Outcome&)> finished);

}  // namespace onnxc::driver
