#include "onnxc/cuda/context.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "cuda/capability.h"
#include "cuda/state.h"
#include "onnxc/cuda/cluster_sizes.h"

namespace onnxc::cuda {
namespace {

Context::State::KernelInfo& info_of(Context::State& state, const void* kernel) {
  if (const auto found = state.kernels.find(kernel); found != state.kernels.end()) {
    return found->second;
  }
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  // Built for an older architecture, await_predecessors() is empty.
  return state.kernels[kernel] = {0, attributes.ptxVersion >= 90};
}

// The limit belongs to the function, which other models share, so it is raised as far as it goes.
size_t raise_shared_limit(const void* kernel, const cudaDeviceProp& properties) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  const size_t limit = properties.sharedMemPerBlockOptin - attributes.sharedSizeBytes;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(limit)),
        "reserving shared memory");
  return limit;
}

int raise_cluster_limit(const void* kernel) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "allowing large clusters");
  const cudaLaunchConfig_t config{kMaxClusterBlocks, kClusterBlockThreads};
  int limit = 0;
  check(cudaOccupancyMaxPotentialClusterSize(&limit, kernel, &config), "sizing a cluster");
  return std::clamp(limit, 1, kMaxClusterBlocks);
}

// The least power of two that reaches `count`, up to `limit`.
int64_t power_of_two(int64_t count, int64_t limit) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, limit)));
}

// Past enough blocks to even out the load, each takes several turns, which is cheaper than a start.
unsigned grid_for(int64_t count, int64_t per_block, const cudaDeviceProp& properties) {
  const int64_t limit = int64_t{128} * properties.multiProcessorCount;
  return static_cast<unsigned>(std::min((count + per_block - 1) / per_block, limit));
}

bool fits_at_once(const LaunchShape& shape, const cudaDeviceProp& properties) {
  return int64_t{shape.grid.x} * shape.grid.y * shape.block.x * shape.block.y <=
         int64_t{properties.multiProcessorCount} * properties.maxThreadsPerMultiProcessor;
}

}  // namespace

onnxc::Context& Context::host() const { return state_.host; }

cudaStream_t Context::stream() const {
  ++state_.activity.operations;  // whoever asks is about to queue something
  return state_.stream;
}

const cudaDeviceProp& Context::properties() const { return state_.properties; }

const void* Context::input_bytes(int position) { return state_.bind_input(position, false); }

const Sequence* Context::input_sequence(int position) {
  state_.activity.repeatable = false;
  Sequence* sequence = state_.sequence_at(state_.input_sequence_index(position));
  const onnxc_value& given = host().given_input(position);
  if (given.kind != ONNXC_SEQUENCE || sequence->size() > 0) return sequence;
  const size_t element_bytes = size_of(static_cast<ElementType>(given.type));
  // Small tensors that will be neighbours on the GPU travel together, as each copy costs 2 us.
  constexpr size_t kMaxGatheredBytes = 1 << 18;
  std::vector<char>& gathered = state_.gathered;
  char* target = nullptr;
  const auto send = [&] {
    state_.upload(target, gathered.data(), gathered.size());
    gathered.clear();
  };
  gathered.clear();
  for (const onnxc_value& tensor : std::span(given.tensors, given.length)) {
    const size_t bytes = checked_bytes(element_bytes, tensor.shape, tensor.rank);
    if (tensor.memory == ONNXC_DEVICE && bytes > 0) {
      sequence->append_borrowed(tensor.data, element_bytes, tensor.shape, tensor.rank);
      continue;
    }
    auto* const to = static_cast<char*>(sequence->append(element_bytes, tensor.shape, tensor.rank));
    if (bytes > kMaxGatheredBytes) {
      state_.upload(to, tensor.data, bytes);
      continue;
    }
    if (to != target + gathered.size() || gathered.size() > kMaxGatheredBytes) {
      send();
      target = to;
    }
    const auto* const from = static_cast<const char*>(tensor.data);
    gathered.insert(gathered.end(), from, from + bytes);
  }
  send();
  return sequence;
}

void* Context::output_bytes(int position, Extents shape, size_t bytes) {
  return state_.bind_output(position, {shape.begin(), shape.size()}, bytes, false);
}

Sequence* Context::output_sequence(int position) {
  state_.activity.repeatable = false;
  state_.outputs[position].is_written = true;
  Sequence* sequence = state_.sequence_at(state_.output_sequence_index(position));
  sequence->clear();
  return sequence;
}

void Context::omit_output(int position) {
  // A graph would go on writing to memory that no later run binds.
  if (std::exchange(state_.outputs[position].is_written, false)) state_.activity.repeatable = false;
  host().omit_output(position);
}

void* Context::buffer_bytes(int index, size_t bytes) {
  return state_.reserve(state_.buffers[index], bytes);
}

Sequence* Context::sequence(int index) { return state_.sequence_at(index); }

void* Context::workspace(size_t bytes) { return state_.reserve(state_.workspace, bytes); }

const std::byte* Context::weight_bytes() const {
  return static_cast<const std::byte*>(state_.weights.get());
}

std::shared_ptr<void>& Context::cache_slot(const void* type_tag, std::span<const int64_t> key) {
  State::Cache& cache = state_.caches[type_tag];
  const auto found = cache.find(key);
  return found != cache.end() ? found->second : cache[{key.begin(), key.end()}];
}

// What an object queues as it is made must run, whatever becomes of a graph that is being captured.
void Context::outside_graphs(Callback<> make) {
  cudaStream_t stream = std::exchange(state_.stream, state_.run_stream);
  const auto resume = [stream](State* state) { state->stream = stream; };
  const std::unique_ptr<State, decltype(resume)> guard(&state_, resume);
  make();
}

void Context::launch_untyped(const void* kernel, const LaunchShape& shape, void** arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
  State::KernelInfo& info = info_of(state_, kernel);
  if (shape.shared_bytes > info.shared_limit) {
    info.shared_limit = raise_shared_limit(kernel, properties());
  }
  std::array<cudaLaunchAttribute, 4> attributes{};
  unsigned count = 0;
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[count].id = id;
    return attributes[count++].val;
  };
  state_.activity.group_has_kernel = true;
  if (shape.overlaps && info.can_overlap) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
    // Kernels overlap on a multiprocessor only if they agree how much of its cache is shared
    // memory. A large one without any would rather keep the cache.
    if (shape.shared_bytes > 0 || fits_at_once(shape, properties())) {
      add(cudaLaunchAttributePreferredSharedMemoryCarveout).sharedMemCarveout =
          cudaSharedmemCarveoutMaxShared;
    }
  }
  if (shape.cluster > 1)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {shape.cluster, 1, 1};
  if (shape.cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
  const cudaLaunchConfig_t config{shape.grid, shape.block,       shape.shared_bytes,
                                  stream(),   attributes.data(), count};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

void Context::start_group() { state_.activity.group_has_kernel = false; }

void Context::set_independent(bool is_independent) {
  state_.activity.independent_at = is_independent ? state_.activity.operations : -1;
}

// An empty tensor may have left a group without its first kernel. A large kernel fills the GPU by
// itself, and each of its blocks would empty the cache as it starts.
bool Context::starts_alongside(const LaunchShape& shape) const {
  const Activity& activity = state_.activity;
  return activity.group_has_kernel && activity.independent_at == activity.operations &&
         fits_at_once(shape, properties());
}

LaunchShape Context::threads_for(int64_t count) const {
  // Smaller blocks spread a small job over more multiprocessors.
  const int64_t block = count < int64_t{256} * properties().multiProcessorCount ? 128 : 256;
  return {.grid = grid_for(count, block, properties()), .block = static_cast<unsigned>(block)};
}

LaunchShape Context::blocks_for(int64_t rows, unsigned threads) const {
  return {.grid = grid_for(rows, 1, properties()), .block = threads};
}

LaunchShape Context::teams_for(int64_t rows, int64_t length, bool adjacent) const {
  constexpr int64_t kWarp = 32;
  constexpr int64_t kMinBlock = 128;
  constexpr int64_t kMaxBlock = 1024;
  const int64_t capacity =
      int64_t{properties().multiProcessorCount} * properties().maxThreadsPerMultiProcessor;
  // A warp should touch neighbouring memory: along a row, or else across the rows of a block.
  const int64_t across = adjacent ? 1 : power_of_two(rows, kWarp);
  // An adjacent team keeps its share of a row short, so that a second pass finds it in cache.
  const int64_t smallest =
      adjacent ? std::max(power_of_two(length / 4, kWarp), power_of_two(length / 16, kMaxBlock))
               : 1;
  int64_t size = power_of_two(length / 2, kMaxBlock / across);
  while (size > smallest && rows > capacity / size) size /= 2;
  const int64_t teams = std::max(across, kMinBlock / size);
  const auto x = static_cast<unsigned>(adjacent ? size : teams);
  const auto y = static_cast<unsigned>(adjacent ? teams : size);
  return {.grid = grid_for(rows, teams, properties()), .block = {x, y}};
}

LaunchShape Context::clusters_untyped(const void* kernel, int64_t rows, int64_t length) {
  const int64_t blocks = ceil_div(length, kClusterBlockItems);
  if (blocks < 2 || !capability_of(*this).clusters) return {.grid = 0};
  State::KernelInfo& info = info_of(state_, kernel);
  // Clusters came with overlapping kernels.
  if (info.cluster_limit == 0)
    info.cluster_limit = info.can_overlap ? raise_cluster_limit(kernel) : 1;
  if (blocks > info.cluster_limit) return {.grid = 0};
  const auto cluster = static_cast<unsigned>(blocks);
  return {.grid = grid_for(rows, 1, properties()) * cluster,
          .block = kClusterBlockThreads,
          .cluster = cluster};
}

LaunchShape Context::resident_grid(const void* kernel, int threads_per_block, int64_t items) {
  int& per_multiprocessor = info_of(state_, kernel).resident_blocks;
  if (per_multiprocessor == 0) {
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel,
                                                        threads_per_block, 0),
          "loading a kernel");
  }
  // A barrier across blocks takes as long as several turns of one block.
  const int64_t wanted = items <= int64_t{4} * threads_per_block ? 1 : items / threads_per_block;
  const int64_t blocks =
      std::min(wanted, int64_t{per_multiprocessor} * properties().multiProcessorCount);
  return {.grid = static_cast<unsigned>(blocks),
          .block = static_cast<unsigned>(threads_per_block),
          .cooperative = blocks > 1};
}

Fault Context::fault(const char* where, const char* message) const {
  return {static_cast<unsigned*>(state_.fault_claim.get()), &state_.signals->fault, where, message};
}

Stop Context::stop() const { return {fault(nullptr), &state_.signals->cancelled}; }

void Context::copy(void* to, const void* from, size_t bytes) {
  ++state_.activity.operations;
  state_.copy(to, from, bytes);
}

void Context::zero(void* to, size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, stream()), "clearing a tensor");
}

void Context::upload(void* to, const void* from, size_t bytes) {
  ++state_.activity.operations;
  state_.activity.uploaded_bytes += PinnedArena::padded(bytes);
  state_.upload(to, from, bytes);
}

void Context::start_download(void* to, const void* from, size_t bytes) {
  state_.start_download(to, from, bytes);
}

void Context::download(void* to, const void* from, size_t bytes) {
  start_download(to, from, bytes);
  state_.wait();
}

void Context::synchronize() { state_.wait(); }

}  // namespace onnxc::cuda
