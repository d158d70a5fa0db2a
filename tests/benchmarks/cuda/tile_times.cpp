// Times the plans of cuda/convolve_plan.h, for fit_costs.py. Each line of stdin is a convolution:
//   batch, size, inputs, outputs, window, stride, whether it has an addend
#include <cstdio>
#include <functional>
#include <iostream>
#include <random>
#include <vector>

#include "cuda/convolve_plan.h"
#include "cuda/resources.h"
#include "onnxc/definition.h"
#include "onnxc/scalar.h"

namespace onnxc::cuda {
namespace {

constexpr int kLaunches = 8;
constexpr size_t kPoolBytes = size_t{1} << 28;  // of each operand

struct Layer {
  int batch, size, inputs, outputs, window, stride, has_addend;
};
std::vector<Layer> layers;

// Microseconds per launch in a graph. As in a network, each launch finds its weights uncached.
float time_of(Context& device, void* scratch, const std::function<void(int)>& launch) {
  cudaStream_t stream = device.stream();
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capturing");
  for (int k = 0; k < kLaunches; ++k) launch(k);
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph), "capturing");
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph, 0), "instantiating");
  const Graph graph_owner(graph);
  const GraphExec instance_owner(instance);
  cudaEvent_t begin = nullptr;
  cudaEvent_t end = nullptr;
  cudaEventCreate(&begin);
  cudaEventCreate(&end);
  cudaGraphUpload(instance, stream);
  device.zero(scratch, kPoolBytes / 2);
  cudaEventRecord(begin, stream);
  cudaGraphLaunch(instance, stream);
  cudaEventRecord(end, stream);
  device.synchronize();
  float milliseconds = 0;
  cudaEventElapsedTime(&milliseconds, begin, end);
  cudaEventDestroy(begin);
  cudaEventDestroy(end);
  return 1e3F * milliseconds / kLaunches;
}

template <class T>
DeviceMemory random_pool(Context& device) {
  constexpr size_t kPiece = size_t{1} << 20;
  std::minstd_rand generator;
  std::vector<T> piece(kPiece / sizeof(T));
  for (T& x : piece) x = scalar::cast<T>(std::uniform_real_distribution(-0.1F, 0.1F)(generator));
  DeviceMemory pool = allocate(kPoolBytes);
  auto* bytes = static_cast<std::byte*>(pool.get());
  device.upload(bytes, piece.data(), kPiece);
  for (size_t done = kPiece; done < kPoolBytes; done *= 2) device.copy(bytes + done, bytes, done);
  return pool;
}

template <class T>
void time_plans(Context& device, const char* format, bool tf32) {
  const DeviceMemory pools[] = {random_pool<T>(device), random_pool<T>(device),
                                random_pool<T>(device), allocate(kPoolBytes)};
  const auto pool = [&](int index) { return static_cast<T*>(pools[index].get()); };
  const int multiprocessors = device.properties().multiProcessorCount;
  for (const Layer& layer : layers) {
    const int64_t size = (layer.size - 1) / layer.stride + 1;
    const Convolution<T> c{.batch = layer.batch,
                           .inputs = layer.inputs,
                           .outputs = layer.outputs,
                           .size = {layer.size, layer.size},
                           .output_size = {size, size},
                           .window = {layer.window, layer.window},
                           .strides = {layer.stride, layer.stride},
                           .pads_before = {layer.window / 2, layer.window / 2},
                           .low = 0,
                           .high = 6,
                           .tf32 = tf32,
                           .x = pool(0),
                           .w = pool(1),
                           .bias = pool(1),
                           .addend = layer.has_addend != 0 ? pool(2) : nullptr,
                           .y = pool(3)};
    Product<T> p = describe(device, c);
    p.constant_weights = true;
    const auto weights_of = [&](int k) {
      const size_t count = size_t{1} * p.columns * p.depth;
      return pool(1) + k % (kPoolBytes / sizeof(T) / count) * count;
    };
    const auto print = [&](const Variant<T>& variant, int shares, float microseconds) {
      std::printf("%s %d %d %d %d %d  %d %d %d %d %d %d %.2f\n", format, p.rows, p.columns, p.depth,
                  layer.window, layer.has_addend, variant.rows, variant.columns, variant.threads,
                  variant.shared_bytes, variant.resident, shares, microseconds);
    };
    for_each_plan<T>(device, tf32, [&](const Plan<T>& plan) {
      const int64_t rounds = plan.blocks(p) / multiprocessors;
      const bool is_small = plan.variant->rows * plan.variant->columns < 64 * 64;
      if (plan.shares > 1 &&
          (rounds > 2 || plan.lines(p) * (plan.shares - 1) >= Plan<T>{plan.variant, 1}.lines(p)))
        return;
      if (is_small && rounds > 40) return;
      print(*plan.variant, plan.shares, time_of(device, pool(3), [&](int k) {
        p.w = weights_of(k);
        start(device, p, 1, plan);
      }));
    });
    if (layer.window > 1 || layer.stride > 1) continue;
    const auto call_library = [&](int k) {
      matmul<T>(device, {.batches = {1, 1},
                         .rows = p.rows,
                         .columns = p.columns,
                         .depth = p.depth,
                         .tf32 = tf32,
                         .a = {c.x, {0, 0, p.depth, 1}},
                         .b = {weights_of(k), {0, 0, 1, p.depth}},
                         .bias = c.bias,
                         .addend = c.addend,
                         .y = c.y});
    };
    call_library(0);
    print({}, 0, time_of(device, pool(3), call_library));
  }
}

void execute(onnxc::Context& /*host*/, Context& device) {
  time_plans<Float16>(device, "fp16", false);
  time_plans<float>(device, "fp32", false);
  time_plans<float>(device, "tf32", true);
}

}  // namespace
}  // namespace onnxc::cuda

int main() {
  using namespace onnxc;
  for (cuda::Layer l{}; std::cin >> l.batch >> l.size >> l.inputs >> l.outputs >> l.window >>
                        l.stride >> l.has_addend;) {
    cuda::layers.push_back(l);
  }
  const Definition definition{.create_backend = [](Context& host, const onnxc_options& options) {
    return cuda::create_backend(host, options, cuda::execute);
  }};
  onnxc_model* model = nullptr;
  int status = abi::create(definition, nullptr, &model);
  if (status == ONNXC_OK) status = abi::run(model, nullptr, 0, nullptr, 0);
  std::cerr << abi::error(model) << '\n';
  abi::destroy(model);
  return status;
}
