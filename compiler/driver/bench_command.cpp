#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "compiler/driver/commands.h"
#include "compiler/driver/data_files.h"
#include "compiler/driver/json.h"
#include "compiler/driver/loaded_model.h"
#include "compiler/driver/terminal.h"
#include "onnxc/scalar.h"

namespace onnxc::driver {
namespace {

// Shorter runs are timed in groups, so that reading the clock costs little.
constexpr double kShortestSampleMicroseconds = 20;
constexpr size_t kFewestSamples = 5;

template <class T>
void fill_randomly(void* data, int64_t count) {
  if constexpr (!std::is_same_v<T, String>) {
    std::mt19937 generator;
    std::uniform_real_distribution<float> uniform(0, 1);
    std::generate_n(static_cast<T*>(data), count,
                    [&] { return scalar::cast<T>(uniform(generator)); });
  }
}

// Open dimensions are 1. Floats are random in [0, 1); integers are 0, the likeliest valid index.
Data make_up_input(const onnxc_port& port) {
  if (port.flags & (ONNXC_PORT_OPTIONAL | ONNXC_PORT_DEFAULT)) return {};
  if (port.flags & ONNXC_PORT_SEQUENCE) refuse("give the sequence '{}' with --input", port.name);
  std::vector<int64_t> shape;
  for (const onnxc_dim& dim : std::span(port.dims, port.rank)) {
    shape.push_back(dim.size < 0 ? 1 : dim.size);
  }
  void* data = nullptr;
  const ir::Constant tensor = ir::Constant::allocate(ir::Type{port.type}, shape, &data);
  if (ir::is_float(tensor.type)) {
    switch (tensor.type) {
#define ONNXC_X(enumerator, number, name, type, bytes) \
  case ir::enumerator: fill_randomly<type>(data, tensor.count()); break;
      ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X
    }
  }
  return Data::of(tensor);
}

std::vector<Data> choose_inputs(const BenchRequest& request, bool is_folder, Ports ports) {
  std::vector<Data> inputs = read_named_inputs(request.inputs, ports);
  const std::vector<Data> stored =
      is_folder ? read_inputs(data_sets_in(request.model_or_folder)[0], ports)
                : std::vector<Data>();
  for (size_t k = 0; k < ports.size(); ++k) {
    if (inputs[k].kind == Data::Kind::kAbsent) {
      inputs[k] = is_folder ? stored[k] : make_up_input(ports[k]);
    }
  }
  return inputs;
}

// All in microseconds per run.
struct Timings {
  double first = 0;
  std::vector<double> samples;  // sorted
  int64_t runs = 0;

  double percentile(size_t percent) const { return samples[samples.size() * percent / 100]; }
};

Timings measure(LoadedModel& model, double seconds) {
  const Progress progress("timing");
  Timings timings;
  const auto microseconds_for = [&](int64_t runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t k = 0; k < runs; ++k) model.run();
    timings.runs += runs;
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  };
  timings.first = microseconds_for(1);

  const double budget = seconds * 1e6;
  int64_t group = 1;
  for (double warm_up = 0; warm_up < budget / 10;) {
    const double elapsed = microseconds_for(group);
    if (elapsed < kShortestSampleMicroseconds) group *= 2;
    warm_up += elapsed;
  }
  for (double spent = 0; spent < budget || timings.samples.size() < kFewestSamples;) {
    const double elapsed = microseconds_for(group);
    timings.samples.push_back(elapsed / group);
    spent += elapsed;
  }
  std::ranges::sort(timings.samples);
  return timings;
}

struct KernelTime {
  std::string label;
  double calls;  // per run
  double microseconds;
};

std::vector<KernelTime> slowest_kernels_first(const LoadedModel& model, double runs) {
  std::vector<KernelTime> kernels;
  for (const onnxc_profile_entry& entry : model.profile()) {
    if (entry.calls)
      kernels.push_back({entry.label, entry.calls / runs, entry.nanoseconds / runs / 1e3});
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelTime::microseconds);
  return kernels;
}

void report_json(const Timings& timings, const std::vector<KernelTime>& kernels, int threads) {
  llvm::json::Object report{{"median_us", timings.percentile(50)},
                            {"min_us", timings.percentile(0)},
                            {"p90_us", timings.percentile(90)},
                            {"first_run_us", timings.first},
                            {"runs", timings.runs},
                            {"threads", threads}};
  llvm::json::Array profile;
  for (const KernelTime& kernel : kernels) {
    profile.push_back(llvm::json::Object{
        {"kernel", json_text(kernel.label)}, {"calls", kernel.calls}, {"us", kernel.microseconds}});
  }
  if (!profile.empty()) report["profile"] = std::move(profile);
  print_json(std::move(report));
}

void report_text(const Timings& timings, const std::vector<KernelTime>& kernels, int threads) {
  print_line(
      "median {:.3f} us, min {:.3f} us, p90 {:.3f} us; first run {:.1f} us; {} runs, threads: {}",
      timings.percentile(50), timings.percentile(0), timings.percentile(90), timings.first,
      timings.runs, threads);
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.microseconds;
  if (!kernels.empty()) print_line("\n{:>12} {:>6} {:>8}  kernel", "us per run", "share", "calls");
  for (const KernelTime& kernel : kernels) {
    print_line("{:12.2f} {:5.1f}% {:8g}  {}", kernel.microseconds,
               100 * kernel.microseconds / total, kernel.calls, kernel.label);
  }
}

}  // namespace

bool bench(const BenchRequest& request, const Options& options) {
  const std::string& path = request.model_or_folder;
  const bool is_folder = llvm::sys::fs::is_directory(path);
  const LibraryBuilder builder(options);
  LoadedModel model =
      LoadedModel::from_onnx(builder, is_folder ? model_in(path) : path, request.execution);
  model.set_inputs(choose_inputs(request, is_folder, model.input_ports()));
  const Timings timings = measure(model, request.seconds);
  const auto report = request.json ? report_json : report_text;
  report(timings, slowest_kernels_first(model, timings.runs), request.execution.threads);
  return true;
}

}  // namespace onnxc::driver
