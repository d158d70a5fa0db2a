#pragma once

#include <algorithm>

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

// Equal blocks of at most `most` rows, itself a multiple of kTileRows.
inline int64_t even_rows(int64_t rows, int64_t most) {
  if (rows <= most) return std::max<int64_t>(rows, 1);
  return round_up(ceil_div(rows, ceil_div(rows, most)), kTileRows);
}

// A small b stays in cache, and then a few rows of a and y do too. A large one is fetched again
// for each block, so that a block has as many rows of a as the second-level cache holds.
inline int64_t block_rows(int64_t rows, int64_t columns, int64_t depth) {
  constexpr int64_t kSmallWords = 32 * 1024;
  constexpr int64_t kNearWords = 6 * 1024;
  constexpr int64_t kFarWords = 64 * 1024;
  if (rows <= 4 * kTileRows) return std::max<int64_t>(rows, 1);
  const bool small = columns * depth <= kSmallWords;
  const int64_t fit = small ? kNearWords / (columns + depth + 1) : kFarWords / depth;
  const int64_t least = (small ? 4 : 11) * kTileRows;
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

// Calls body(part) on the model's threads. Neighbouring strips on one thread form one part.
template <class Body>
void for_each_part(Context& host, const Partition& p, const Body& body) {
  if (p.batches == 0 || p.rows == 0 || p.columns == 0) return;
  if (host.threads() == 1 && p.batches == 1 && p.rows <= p.block_rows) {
    return body(Part{0, 0, p.rows, 0, p.columns});
  }
  const int64_t strips = ceil_div(p.columns, kStrip);
  const int64_t blocks = ceil_div(p.rows, p.block_rows);
  // Few rows are bound by reading b, which takes as long as a whole tile.
  const int64_t work = std::max(p.block_rows, kTileRows) * std::min(p.columns, kStrip) * p.depth;
  host.parallel_for(p.batches * blocks * strips, grain_for(work), [&](int64_t task, int64_t end) {
    while (task < end) {
      const int64_t block = task / strips;
      const int64_t column = task % strips * kStrip;
      const int64_t count = std::min(end, (block + 1) * strips) - task;
      const int64_t row = block % blocks * p.block_rows;
      body(Part{block / blocks, row, std::min(p.block_rows, p.rows - row), column,
                std::min(count * kStrip, p.columns - column)});
      task += count;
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
