#pragma once

#include <algorithm>
#include <numeric>

#include "cpu/block.h"
#include "onnxc/context.h"
#include "onnxc/cpu/epilogue.h"

// Cuts products into blocks for the caches and the threads.
namespace onnxc::cpu {

// Less work than this many multiply-adds is not worth handing to another thread.
inline constexpr int64_t kThreadWork = 1 << 19;

inline int64_t grain_for(int64_t work_per_item) {
  return 1 + kThreadWork / std::max<int64_t>(work_per_item, 1);
}

inline constexpr int64_t kMaxBlockRows = 64 * kTileRows;

// So many words of b stay in the second-level cache, whatever else streams through it.
inline constexpr int64_t kSmallWeights = 64 * 1024;

// Equal blocks of at most `most` rows, itself a multiple of kTileRows.
inline int64_t even_rows(int64_t rows, int64_t most) {
  if (rows <= most) return std::max<int64_t>(rows, 1);
  return round_up(ceil_div(rows, ceil_div(rows, most)), kTileRows);
}

// A small b stays in cache, and then a few rows of a and y do too. A large one is fetched again
// for each block, so that a block has as many rows of a as the second-level cache holds.
inline int64_t block_rows(int64_t rows, int64_t columns, int64_t depth,
                          int64_t results_per_word = 1) {
  constexpr int64_t kNearWords = 6 * 1024;
  constexpr int64_t kFarWords = 64 * 1024;
  if (rows <= 4 * kTileRows) return std::max<int64_t>(rows, 1);
  const bool small = columns * depth <= kSmallWeights;
  const int64_t fit =
      small ? kNearWords / (columns / results_per_word + depth + 1) : kFarWords / depth;
  // With few rows in all, short blocks would only add short tiles.
  const int64_t least = (small && rows > kMaxBlockRows ? 4 : 11) * kTileRows;
  return even_rows(rows, std::clamp(fit / kTileRows * kTileRows, least, kMaxBlockRows));
}

struct Part {
  int64_t batch;
  int64_t row;
  int64_t rows;
  int64_t column;  // a multiple of kStrip
  int64_t columns;
};

struct Partition {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t block_rows;
};

// Calls body(part) on the model's threads. Each part readies its rows anew, and each thread's rows
// stay in its own cache for the next layer, so columns are divided only where rows are few.
template <class Body>
void for_each_part(Context& host, const Partition& p, const Body& body) {
  constexpr int64_t kOwnRows = 8 * kTileRows;
  if (p.batches == 0 || p.rows == 0 || p.columns == 0) return;
  // Few rows are bound by reading b, which takes as long as a whole tile.
  const int64_t charged_rows = p.batches * std::max(p.rows, kTileRows);
  if (p.batches == 1 && p.rows <= p.block_rows &&
      (host.threads() == 1 || charged_rows * p.columns * p.depth < 2 * kThreadWork)) {
    return body(Part{0, 0, p.rows, 0, p.columns});
  }
  const int64_t worthwhile = charged_rows / grain_for(p.columns * p.depth);
  const int64_t threads = std::clamp<int64_t>(worthwhile, 1, host.threads());
  const int64_t strips = ceil_div(p.columns, kStrip);
  const int64_t ways = std::clamp(p.rows / (strips < threads ? kTileRows : kOwnRows), int64_t{1},
                                  ceil_div(threads, p.batches));
  const int64_t blocks = std::min(round_up(ceil_div(p.rows, p.block_rows), ways), p.rows);
  const int64_t pieces = p.batches * blocks;
  const int64_t cuts =
      pieces >= 4 * threads ? 1 : std::min(strips, threads / std::gcd(threads, pieces));
  const int64_t tasks = pieces * cuts;
  host.parallel_for(tasks, threads == 1 ? tasks : 1, [&](int64_t task, int64_t end) {
    for (; task < end; ++task) {
      const int64_t block = task / cuts % blocks;
      const int64_t row = p.rows * block / blocks;
      const int64_t column = strips * (task % cuts) / cuts * kStrip;
      const int64_t column_end = std::min(strips * (task % cuts + 1) / cuts * kStrip, p.columns);
      body(Part{task / cuts / blocks, row, p.rows * (block + 1) / blocks - row, column,
                column_end - column});
    }
  });
}

// Runs the epilogue after each few strips. `row` and `column` place the block in the output.
template <class T>
void multiply_and_finish(BlockKernel<T> kernel, const Block<T>& block, const Epilogue& epilogue,
                         int64_t row, int64_t column) {
  if (epilogue.apply == nullptr) return kernel(block);
  constexpr int64_t kEpilogueWords = 4096;
  const int64_t width = round_up(1 + kEpilogueWords / block.rows, kStrip);
  for (int64_t done = 0; done < block.columns; done += width) {
    Block<T> part = block.part(0, block.rows, done, width);
    part.result = block.result.at(0, done);
    kernel(part);
    epilogue(row, row + block.rows, column + done, column + done + part.columns);
  }
}

// With one thread, the caller may still be a worker of some other model.
inline int worker_of(const Context& host) {
  return host.threads() == 1 ? 0 : Context::thread_index();
}

// A slice of the workspace for each thread.
class ThreadScratch {
 public:
  ThreadScratch(Context& host, int64_t floats)
      : host_(host),
        stride_(round_up(floats, kPanel)),
        data_(static_cast<float*>(
            host.workspace(checked_bytes(sizeof(float), {host.threads(), stride_})))) {}

  float* mine() const { return data_ + worker_of(host_) * stride_; }

 private:
  const Context& host_;
  int64_t stride_;
  float* data_;
};

}  // namespace onnxc::cpu
