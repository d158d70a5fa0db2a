// Runs the models of tests/test_cuda.py through the C++ API, and counts their calls of the CUDA
// runtime, which the linker diverts here. Exits with 77 when there is no GPU.
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "attends_until_large.h"
#include "branch_on_data.h"
#include "branches.h"
#include "collects_until_large.h"
#include "counted_loop.h"
#include "counts_and_attends.h"
#include "gathers.h"
#include "grows_until_large.h"
#include "multiplies_until_large.h"
#include "open_maps.h"
#include "product_on_data.h"
#include "small_loop.h"
#include "steered.h"
#include "until_large.h"

namespace {

struct Calls {
  int allocations = 0;
  int waits = 0;
  int kernels = 0;
  int graphs = 0;
} calls;

int failures = 0;

void expect(bool holds, const char* condition, int line) {
  if (holds) return;
  std::printf("line %d: %s\n", line, condition);
  ++failures;
}
#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__, __LINE__)

template <class T>
const T* to_device(const std::vector<T>& values) {
  void* data = nullptr;
  cudaMalloc(&data, values.size() * sizeof(T));
  cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  return static_cast<const T*>(data);
}

template <class Tensor>
auto contents(const Tensor& tensor) {
  std::vector<std::remove_cvref_t<decltype(*tensor.data())>> values(tensor.size());
  cudaMemcpy(values.data(), tensor.data(), values.size() * sizeof values[0], cudaMemcpyDefault);
  return values;
}

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

void warm_runs_are_one_graph_and_one_wait() {
  gathers::Model model;
  gathers::Outputs out;
  for (int run = 0; run < 5; ++run) {
    const Floats x = {1, 2, static_cast<float>(run)};
    const Integers at = {-1, 0};
    calls = {};
    EXPECT(model.run({{x, {3}}, {at, {2}}}, out).ok());
    EXPECT(contents(out.picked) == Floats{x[2], 1});
    EXPECT(contents(out.doubled) == Floats{2, 4, 2 * x[2]});
    EXPECT(contents(out.size) == Integers{3});
    EXPECT(calls.waits == 1);
    if (run >= 2) EXPECT(calls.graphs == 1 && calls.kernels == 0 && calls.allocations == 0);
  }
}

void graphs_follow_the_callers_pointers(cudaStream_t stream) {
  gathers::Model model({.cuda_stream = stream, .device_outputs = 1});
  gathers::Outputs outs[3];
  const int64_t* at = to_device(Integers{1});
  for (int run = 0; run < 12; ++run) {
    const float value = static_cast<float>(run);
    const float* x = to_device(Floats{7, 0, value}) + 1;
    gathers::Outputs& out = outs[run < 4 ? 0 : run % 3];
    calls = {};
    EXPECT(model.run({onnxc::on_device(x, {2}), onnxc::on_device(at, {1})}, out).ok());
    EXPECT(out.picked.on_device() && out.size.on_device());
    EXPECT(contents(out.picked) == Floats{value});
    EXPECT(contents(out.doubled) == Floats{0, 2 * value});
    EXPECT(contents(out.size) == Integers{2});
    if (run >= 8) EXPECT(calls.graphs == 1 && calls.kernels == 0 && calls.allocations == 0);
  }
}

void outputs_feed_the_next_run() {
  gathers::Model model({.device_outputs = 1});
  gathers::Outputs out;
  const Integers at = {0};
  EXPECT(model.run({{Floats{1}, {1}}, {at, {1}}}, out).ok());
  for (int run = 0; run < 9; ++run) EXPECT(model.run({out.doubled, {at, {1}}}, out).ok());
  EXPECT(contents(out.doubled) == Floats{1024});
}

// More shapes than the model keeps graphs for, in rounds between which its buffers grow.
void graphs_survive_other_shapes() {
  gathers::Model model;
  gathers::Outputs out;
  const Integers at = {-1};
  for (const int64_t step : {1, 1000, 1}) {
    for (int run = 0; run < 40 * 6; ++run) {
      const int64_t size = run % 2 == 0 ? 5 : 1 + run / 6 * step;
      const Floats x(size, static_cast<float>(run));
      EXPECT(model.run({{x, {size}}, {at, {1}}}, out).ok());
      EXPECT(contents(out.doubled) == Floats(size, 2 * x[0]));
    }
  }
}

void a_bad_index_is_a_status() {
  gathers::Model model;
  gathers::Outputs out;
  const Floats x = {1, 2, 3};
  for (const int64_t index : {3, 0, 0, 0, -4, 1}) {
    calls = {};
    const onnxc::Status status = model.run({{x, {3}}, {Integers{index}, {1}}}, out);
    EXPECT(status.ok() == (index == 0 || index == 1));
    if (status.ok()) EXPECT(contents(out.picked) == Floats{x[index]} && calls.waits == 1);
    if (status.ok()) continue;
    const std::string_view message = status.message();
    EXPECT(message.find("'pick'") != message.npos);
    EXPECT(message.find(index == 3 ? "index 3" : "index -4") != message.npos);
  }
}

void inputs_that_the_host_reads_choose_the_graph() {
  steered::Model model;
  steered::Outputs out;
  const Floats x = {1, 2, 3, 4};
  for (int run = 0; run < 16; ++run) {
    const Integers end = {1 + run % 2};
    const onnxc::TensorView<int64_t> view =
        run < 8 ? onnxc::TensorView(end.data(), {1}) : onnxc::on_device(to_device(end), {1});
    calls = {};
    EXPECT(model.run({{x, {4}}, view}, out).ok());
    EXPECT(contents(out.y) == (end[0] == 1 ? Floats{-1} : Floats{-1, -2}));
    EXPECT(contents(out.scaled) == (end[0] == 1 ? x : Floats{2, 4, 6, 8}));
    if (run >= 4) EXPECT(calls.graphs == 1);
    if (run < 8) EXPECT(calls.waits == 1);
  }
}

void a_counted_loop_never_waits_for_a_trip() {
  counted_loop::Model model;
  counted_loop::Outputs out;
  for (const int64_t size : {50, 50, 50, 3}) {
    calls = {};
    EXPECT(model.run({{Floats(size, 1), {size}}}, out).ok());
    EXPECT(contents(out.y) == Floats(size, static_cast<float>(2 + size * (size - 1)) / 2));
    EXPECT(calls.waits == 1);
  }
}

// Each branch has its own graph, and an empty tensor takes a kernel from those side by side.
void branches_have_graphs() {
  branches::Model model;
  branches::Outputs out;
  for (const int64_t size : {70'000, 0}) {
    for (int run = 0; run < 8; ++run) {
      const float value = static_cast<float>(run + 1);
      const bool flip = run % 2 == 0;
      calls = {};
      EXPECT(model.run({{Floats(size, value), {size}}, {Floats(9, -value), {9}}, flip}, out).ok());
      EXPECT(contents(out.y) == Floats(size, -value));
      EXPECT(contents(out.z) == Floats(9, value));
      EXPECT(contents(out.w) == Floats(9, flip ? -value : 2 * value));
      EXPECT(calls.waits == 1);
      if (run >= 4) EXPECT(calls.graphs == 1 && calls.kernels == 0);
    }
  }
}

void a_small_loop_is_one_kernel_that_can_fail() {
  small_loop::Model model;
  small_loop::Outputs out;
  const Floats steps(5000, 1);
  for (const int64_t trips : {5000, 5001, 3}) {
    calls = {};
    const onnxc::Status status = model.run({{Floats(4, 2), {4}}, trips, {steps, {5000}}}, out);
    EXPECT(calls.kernels == 1 && status.ok() == (trips <= 5000));
    if (status.ok()) EXPECT(contents(out.y) == Floats(4, 2.0F + trips) && calls.waits == 1);
    if (status.ok()) continue;
    const std::string_view message = status.message();
    EXPECT(message.find("'step': index 5000 is out of range for axis 0 of size 5000") !=
           message.npos);
  }
}

void a_small_branch_on_data_needs_no_wait() {
  branch_on_data::Model model;
  branch_on_data::Outputs out;
  for (int run = 0; run < 6; ++run) {
    const float value = static_cast<float>(run % 2);
    calls = {};
    EXPECT(model.run({{Floats(100, value), {100}}}, out).ok());
    EXPECT(contents(out.y) == Floats(100, value == 0 ? 1 : -1));
    EXPECT(calls.waits == 1);
    if (run >= 2) EXPECT(calls.graphs == 1 && calls.kernels == 0 && calls.allocations == 0);
  }
}

// The graph is recorded before any run has taken the branch with the product.
void one_graph_holds_both_branches() {
  product_on_data::Model model;
  product_on_data::Outputs out;
  for (int run = 0; run < 9; ++run) {
    const float value = run < 3 || run % 2 == 0 ? 1 : 200;
    const Integers at = {run == 5 ? 3 : -1};
    calls = {};
    const onnxc::Status status = model.run({{Floats(3 * 256, value), {3, 256}}, {at, {1}}}, out);
    if (run == 5) {
      EXPECT(std::string_view(status.message()).find("'pick': index 3") != std::string_view::npos);
      continue;
    }
    const float result = value == 1 ? -1 : value;
    EXPECT(status.ok() && contents(out.y) == Floats(3 * 256, result));
    EXPECT(contents(out.z) == Floats(256, result));
    EXPECT(calls.waits == (run == 0 ? 2 : 1));
    if (run >= 2) EXPECT(calls.graphs == 1 && calls.kernels == 0 && calls.allocations == 0);
  }
}

template <class Run>
bool can_be_cancelled(auto& model, const Run& run) {
  std::atomic<bool> has_ended = false;
  std::thread canceller([&] {
    while (!has_ended) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      model.cancel();
    }
  });
  const onnxc::Status status = run();
  has_ended = true;
  canceller.join();
  return status.code() == ONNXC_CANCELLED;
}

// The loops add `step` to x until it reaches 100, and keep each sum. The host waits once for each
// stage of 400 trips, and once at the end.
template <class Model, class Outputs>
void stages_replace_the_waits_of_trips(const onnxc::Dims& shape, int stages) {
  Model model;
  Outputs out;
  const Floats x(512, 0);
  Floats tops;
  for (int trip = 1; trip <= 400; ++trip) tops.push_back(0.25F * static_cast<float>(trip));
  for (int run = 0; run < 6; ++run) {
    calls = {};
    EXPECT(model.run({{x, shape}, 0.25F}, out).ok());
    EXPECT(contents(out.y) == Floats(512, 100) && contents(out.tops) == tops);
    if (run >= 4) EXPECT(calls.waits == stages + 1 && calls.allocations == 0);
    if (run >= 4) EXPECT(calls.kernels + calls.graphs <= 12 * stages);
  }
  EXPECT(can_be_cancelled(model, [&] { return model.run({{x, shape}, 0.0F}, out); }));
  EXPECT(model.run({{x, shape}, 50.0F}, out).ok());
  EXPECT(contents(out.tops) == Floats{50, 100});
}

void counted_decoding_never_waits_for_a_trip() {
  counts_and_attends::Model model;
  counts_and_attends::Outputs out;
  for (const int64_t trips : {4000, 4000, 4000, 3, 0}) {
    calls = {};
    EXPECT(model.run({{Floats(256, 0), {1, 1, 256}}, trips}, out).ok());
    EXPECT(contents(out.keys) == Floats(256 * trips, 0));
    EXPECT(calls.waits == 1 && calls.kernels < 2000);
  }
}

void elements_of_one_shape_are_mapped_together() {
  open_maps::Model model;
  open_maps::Outputs out;
  for (const int shapes : {1, 3, 1, 3, 1, 3}) {
    std::vector<Floats> rows;
    std::vector<onnxc::TensorView<float>> views;
    for (int k = 0; k < 150; ++k) {
      const int64_t size = 1 + k % shapes;
      views.push_back({rows.emplace_back(size * 256, static_cast<float>(k)), {size, 256}});
    }
    calls = {};
    EXPECT(model.run({views}, out).ok());
    EXPECT(calls.waits == 1 && calls.kernels <= 5 * shapes + 1 && out.y.size() == rows.size());
    for (size_t k = 0; k < rows.size(); ++k) {
      EXPECT(contents(out.y[k]) == Floats(rows[k].size(), -rows[k][0]));
    }
  }
}

// The loops add `step` to x until it reaches 100.
template <class Model, class Outputs>
void the_gpu_decides_when_to_stop(const onnxc::Dims& shape, int64_t count) {
  Model model;
  Outputs out;
  const Floats x(count, 0);
  int run = 0;
  for (const float step : {1.0F, 1.0F, 30.0F, 200.0F, 0.125F}) {
    calls = {};
    EXPECT(model.run({{x, shape}, step}, out).ok());
    EXPECT(contents(out.y) == Floats(count, step == 30 ? 120 : step == 200 ? 200 : 100));
    EXPECT(calls.waits <= (run++ == 0 ? 20 : 1));
  }

  EXPECT(can_be_cancelled(model, [&] { return model.run({{x, shape}, 0.0F}, out); }));
  EXPECT(model.run({{x, shape}, 50.0F}, out).ok());
  EXPECT(contents(out.y) == Floats(count, 100));
}

}  // namespace

#define COUNT(counter, function, parameters, arguments) \
  extern "C" cudaError_t __real_##function parameters;  \
  extern "C" cudaError_t __wrap_##function parameters { \
    ++calls.counter;                                    \
    return __real_##function arguments;                 \
  }
COUNT(allocations, cudaMalloc, (void** data, size_t bytes), (data, bytes))
COUNT(waits, cudaStreamSynchronize, (cudaStream_t stream), (stream))
COUNT(kernels, cudaLaunchKernelExC,
      (const cudaLaunchConfig_t* config, const void* kernel, void** values),
      (config, kernel, values))
COUNT(graphs, cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream))

int main() {
  if (const gathers::Model model; model.status().code() == ONNXC_UNAVAILABLE) {
    std::puts(model.status().message());
    return 77;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // a run that hangs is killed
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  warm_runs_are_one_graph_and_one_wait();
  for (cudaStream_t each : {cudaStream_t{}, cudaStreamLegacy, stream}) {
    graphs_follow_the_callers_pointers(each);
  }
  outputs_feed_the_next_run();
  graphs_survive_other_shapes();
  a_bad_index_is_a_status();
  inputs_that_the_host_reads_choose_the_graph();
  a_counted_loop_never_waits_for_a_trip();
  branches_have_graphs();
  a_small_loop_is_one_kernel_that_can_fail();
  a_small_branch_on_data_needs_no_wait();
  one_graph_holds_both_branches();
  stages_replace_the_waits_of_trips<collects_until_large::Model, collects_until_large::Outputs>(
      {512}, 1);
  // 64 trips, and then as many again as have been made.
  stages_replace_the_waits_of_trips<grows_until_large::Model, grows_until_large::Outputs>({2, 256},
                                                                                          4);
  stages_replace_the_waits_of_trips<attends_until_large::Model, attends_until_large::Outputs>(
      {2, 256}, 4);
  counted_decoding_never_waits_for_a_trip();
  elements_of_one_shape_are_mapped_together();
  for (const int64_t rows : {2, 400}) {
    the_gpu_decides_when_to_stop<until_large::Model, until_large::Outputs>({rows * 256},
                                                                           rows * 256);
    the_gpu_decides_when_to_stop<multiplies_until_large::Model, multiplies_until_large::Outputs>(
        {rows, 256}, rows * 256);
  }
  return failures == 0 ? 0 : 1;
}
