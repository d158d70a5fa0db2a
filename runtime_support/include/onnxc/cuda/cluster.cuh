#pragma once

#include <cstdint>
#include <cstring>

#include "onnxc/cuda/cluster_sizes.h"

// Clusters of blocks, which only compute capability 9 and later can launch.
namespace onnxc::cuda {
namespace ptx {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

#if __CUDA_ARCH__ >= 900
#define ONNXC_IN_CLUSTER(...) __VA_ARGS__
#else
#define ONNXC_IN_CLUSTER(...) __trap()
#endif

__device__ inline void sync_cluster() {
  ONNXC_IN_CLUSTER(asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory"));
}

// The two halves of a sync_cluster() that orders nothing but the opening of mailboxes.
__device__ inline void arrive_in_cluster() {
  ONNXC_IN_CLUSTER(asm volatile("barrier.cluster.arrive.relaxed;" :: : "memory"));
}

__device__ inline void await_cluster() {
  ONNXC_IN_CLUSTER(asm volatile("barrier.cluster.wait;" :: : "memory"));
}

// The same place in the shared memory of block `rank`.
template <class T>
__device__ T* in_block(T* shared, int rank) {
  ONNXC_IN_CLUSTER(asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank)));
  return shared;
}

// A barrier in shared memory. Each round ends when the bytes that one thread expects have come.
class Mailbox {
 public:
  // Other blocks may send after the next sync_cluster().
  __device__ void open() {
    ONNXC_IN_CLUSTER(asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
            shared_address(&state_)) : "memory"));
  }

  __device__ void expect([[maybe_unused]] int bytes) {
    ONNXC_IN_CLUSTER(asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&state_)),
        "r"(bytes) : "memory"));
  }

  // Rounds count from 0.
  __device__ void await([[maybe_unused]] uint32_t round) {
    for (uint32_t ended = 0; ended == 0;) {
      ONNXC_IN_CLUSTER(
          asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                       " selp.u32 %0, 1, 0, p; }" : "=r"(ended) : "r"(shared_address(&state_)),
                       "r"(round & 1) : "memory"));
    }
  }

  // Writes four floats at `to` in block `rank`, and counts them at this mailbox there.
  __device__ void send([[maybe_unused]] int rank, [[maybe_unused]] float* to,
                       [[maybe_unused]] const float* values) {
    ONNXC_IN_CLUSTER(
        asm volatile("{ .reg .b32 to, box; mapa.shared::cluster.u32 to, %0, %2;"
                     " mapa.shared::cluster.u32 box, %1, %2;"
                     " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                     " [to], {%3, %4, %5, %6}, [box]; }" ::"r"(shared_address(to)),
                     "r"(shared_address(&state_)), "r"(rank), "f"(values[0]), "f"(values[1]),
                     "f"(values[2]), "f"(values[3]) : "memory"));
  }

 private:
  uint64_t state_;
};
#undef ONNXC_IN_CLUSTER

}  // namespace ptx

// The blocks of a one-dimensional cluster, or a block that is in none. Each thread makes one of
// these as its kernel starts, and all make the same calls of combine(), at least one.
class Cluster {
 public:
  __device__ Cluster() {
    if (size() == 1) return;
    if (threadIdx.x == 0) {
      for (ptx::Mailbox& mailbox : post().mailboxes) mailbox.open();
    }
    ptx::arrive_in_cluster();
  }

#if __CUDA_ARCH__ >= 900
  __device__ static unsigned size() { return __clusterSizeInBlocks(); }
  __device__ static unsigned rank() { return __clusterRelativeBlockRank(); }
#else
  __device__ static unsigned size() { return 1; }
  __device__ static unsigned rank() { return 0; }
#endif

  // The blocks' values combined. A block's threads all give the same one, and have met at a
  // barrier since the last call. Mail takes half the time of two barriers across the cluster.
  template <class T, class Operation>
  __device__ T combine(T value, const Operation& operation) {
    static_assert(sizeof(T) <= sizeof(Letter));
    if (size() == 1) return value;
    if (round_ == 0) ptx::await_cluster();
    ptx::Mailbox& mailbox = post().mailboxes[round_ % 2];
    Letter* const letters = post().letters[round_ % 2];
    Letter own{};
    memcpy(&own, &value, sizeof(T));
    if (threadIdx.x == 0) mailbox.expect(static_cast<int>(size() * sizeof(Letter)));
    if (threadIdx.x < size()) {
      mailbox.send(static_cast<int>(threadIdx.x), letters[rank()].words, own.words);
    }
    mailbox.await(round_++ / 2);
    memcpy(&value, letters, sizeof(T));
#pragma unroll 1
    for (unsigned block = 1; block < size(); ++block) {
      T other;
      memcpy(&other, letters + block, sizeof(T));
      value = operation(value, other);
    }
    return value;
  }

 private:
  struct alignas(16) Letter {
    float words[4];
  };
  // Rounds take turns, since a block may be one ahead of another.
  struct Post {
    Letter letters[2][kMaxClusterBlocks];
    ptx::Mailbox mailboxes[2];
  };

  __device__ static Post& post() {
    __shared__ Post shared;
    return shared;
  }

  uint32_t round_ = 0;
};

}  // namespace onnxc::cuda
