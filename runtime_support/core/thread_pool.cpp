#include "core/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace onnxc {
namespace {

// Enough to even out threads of unequal speed; more would only add overhead.
constexpr int64_t kRangesPerThread = 4;
// Spans the gap between one kernel and the next, which is far shorter than a wake-up.
constexpr std::chrono::microseconds kSpinTime{500};

thread_local int current_thread = 0;

// Spins for a few microseconds, then lets another thread have the core.
template <class Condition>
bool spin_until(const Condition& condition) {
  for (int spin = 0; spin < 256; ++spin) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, const onnxc_thread_pool& borrowed)
    : borrowed_(borrowed), shares_(threads) {
  if (borrowed.run != nullptr) return;
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

int ThreadPool::thread_index() { return current_thread; }

void ThreadPool::run(int64_t count, int64_t grain, const void* body, Function function) {
  if (count <= 0) return;
  if (body_ != nullptr) return function(body, 0, count);

  const int64_t threads = std::ssize(shares_);
  body_ = body;
  function_ = function;
  count_ = count;
  ranges_ = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1, kRangesPerThread * threads);
  for (int64_t thread = 0; thread < threads; ++thread) {
    shares_[thread].next.store(ranges_ * thread / threads, std::memory_order_relaxed);
    shares_[thread].end = ranges_ * (thread + 1) / threads;
  }
  if (borrowed_.run != nullptr) {
    borrowed_.run(
        borrowed_.pool, static_cast<int>(std::min(threads, ranges_)),
        [](void* pool, int thread) { static_cast<ThreadPool*>(pool)->work(thread); }, this);
  } else {
    run_on_workers();
  }
  body_ = nullptr;
  if (failure_) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::run_on_workers() {
  gate_.store(0, std::memory_order_release);
  ++job_number_;
  job_number_.notify_all();
  work(0);
  gate_.fetch_or(kClosed);
  while (!spin_until([&] { return gate_.load(std::memory_order_acquire) == kClosed; })) {
  }
}

void ThreadPool::work(int thread) noexcept {
  const int outer_thread = std::exchange(current_thread, thread);
  const auto start_of = [&](int64_t range) {
    return count_ / ranges_ * range + std::min(range, count_ % ranges_);
  };
  try {
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(thread + step) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end && !failed_) {
        const int64_t range = share.next.fetch_add(1, std::memory_order_relaxed);
        if (range < share.end) function_(body_, start_of(range), start_of(range + 1));
      }
    }
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
  current_thread = outer_thread;
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = await_job(0); !stopping_; seen = await_job(seen)) {
    if (!enter()) continue;
    work(thread);
    gate_.fetch_sub(1, std::memory_order_release);
  }
}

uint32_t ThreadPool::await_job(uint32_t seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_until([&] { return job_number_.load(std::memory_order_relaxed) != seen; })) {
    if (std::chrono::steady_clock::now() > deadline) job_number_.wait(seen);
  }
  return job_number_;
}

bool ThreadPool::enter() {
  uint32_t gate = gate_.load(std::memory_order_relaxed);
  while ((gate & kClosed) == 0) {
    if (gate_.compare_exchange_weak(gate, gate + 1, std::memory_order_acquire)) return true;
  }
  return false;
}

void ThreadPool::stop() {
  stopping_ = true;
  ++job_number_;
  job_number_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace onnxc
