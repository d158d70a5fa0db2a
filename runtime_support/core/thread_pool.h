#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "onnxc/c_api.h"

namespace onnxc {

// Shares ranges of work between the calling thread and workers, which spin for a moment after a
// job and then sleep. The caller never waits for a worker to wake: it takes over its ranges.
class ThreadPool {
 public:
  using Function = void (*)(const void* body, int64_t begin, int64_t end);

  // Starts no thread when `borrowed.run` is set.
  ThreadPool(int threads, const onnxc_thread_pool& borrowed);
  ~ThreadPool() { stop(); }

  // Rethrows the first exception of any range.
  void run(int64_t count, int64_t grain, const void* body, Function function);

  static int thread_index();

 private:
  static constexpr size_t kCacheLine = 64;
  static constexpr uint32_t kClosed = 1u << 31;

  // The ranges that one thread does first. A thread thus meets the same data in each run.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void run_on_workers();
  void work(int thread) noexcept;
  void serve(int thread);
  uint32_t await_job(uint32_t seen);
  bool enter();
  void stop();

  const onnxc_thread_pool borrowed_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;

  alignas(kCacheLine) const void* body_ = nullptr;  // null between jobs
  Function function_ = nullptr;
  int64_t count_ = 0;
  int64_t ranges_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;

  alignas(kCacheLine) std::atomic<uint32_t> job_number_ = 0;
  std::atomic<bool> stopping_ = false;
  // How many workers are in the job, and whether more may enter.
  alignas(kCacheLine) std::atomic<uint32_t> gate_ = kClosed;
};

}  // namespace onnxc
