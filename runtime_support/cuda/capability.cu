#include <algorithm>
#include <cstdlib>

#include "cuda/capability.h"

namespace onnxc::cuda {
namespace {

__global__ void probe() {}

}  // namespace

const Capability& capability_of(Context& device) {
  return device.cached<Capability>(Extents{}, [&] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, probe), "loading a kernel");
    const char* limit = std::getenv("ONNXC_MAX_CUDA_CAPABILITY");
    const int level = limit == nullptr ? attributes.ptxVersion
                                       : std::min(attributes.ptxVersion, std::atoi(limit));
    const cudaDeviceProp& gpu = device.properties();
    const bool data_centre =
        (gpu.major == 8 && gpu.minor == 0) || gpu.major == 9 || gpu.major == 10;
    constexpr size_t kTuringSharedBytes = 64 << 10;
    return Capability{
        .tf32 = level >= 80,
        .fast_tf32 = level >= 80 && data_centre,
        .clusters = level >= 90,
        .warpgroups = level >= 90 && gpu.major == 9,
        .shared_bytes = level >= 80 ? gpu.sharedMemPerBlockOptin : kTuringSharedBytes};
  });
}

int checked_int(int64_t size) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // leaves room to add two
  if (std::abs(size) >= kLimit)
    fail("a size of {} is past the GPU kernels' limit of {}", {size, kLimit});
  return static_cast<int>(size);
}

}  // namespace onnxc::cuda
