#pragma once

#include "onnxc/algorithms/prefix_scan.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

template <class Combine, class T>
[[gnu::noinline]] void combine_rows(const T* __restrict__ a, const T* __restrict__ b,
                                    T* __restrict__ result, int64_t count) {
  constexpr int kChunk = 16;  // a fixed count, which compilers vectorise at -O2
  int64_t k = 0;
  for (; k + kChunk <= count; k += kChunk) {
#pragma GCC unroll 16
    for (int i = 0; i < kChunk; ++i) result[k + i] = Combine()(a[k + i], b[k + i]);
  }
  for (; k < count; ++k) result[k] = Combine()(a[k], b[k]);
}

// Scans the lines [first, end) of a block side by side: each row of y follows from the one before.
template <class Combine, class T>
void scan_rows(const algorithms::PrefixScan<T>& scan, int64_t block, int64_t first, int64_t end) {
  if (scan.length == 0) return;
  const int64_t count = end - first;
  const int64_t step = scan.reverse ? -scan.inner : scan.inner;
  const T* x = scan.x + scan.offset(block, 0, first);
  T* y = scan.y + scan.offset(block, 0, first);
  for (int64_t k = 0; k < count; ++k) y[k] = scan.exclusive ? Combine::kIdentity : x[k];
  for (int64_t row = 1; row < scan.length; ++row, x += step, y += step) {
    combine_rows<Combine>(y, scan.exclusive ? x : x + step, y + step, count);
  }
}

// Scans kLines contiguous lines in step, which hides the latency of combining.
template <class Combine, int kLines, class T>
void scan_lines(const algorithms::PrefixScan<T> scan, int64_t first) {
  T totals[kLines];
  std::fill_n(totals, kLines, Combine::kIdentity);
  const int64_t step = scan.reverse ? -1 : 1;
  for (int64_t at = scan.offset(first, 0, 0), end = at + step * scan.length; at != end;
       at += step) {
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line) {
      const T before = totals[line];
      totals[line] = Combine()(before, scan.x[at + line * scan.length]);
      scan.y[at + line * scan.length] = scan.exclusive ? before : totals[line];
    }
  }
}

template <class Combine, class T>
void prefix_scan(Context& host, const algorithms::PrefixScan<T>& scan) {
  constexpr int kColumns = 1024;
  if (scan.inner == 1) {
    ParallelForEach{host, 4 * scan.length}(
        (scan.outer + 3) / 4, 1, 1, [&](int64_t four, int64_t, int64_t) {
          if (4 * four + 4 <= scan.outer) return scan_lines<Combine, 4>(scan, 4 * four);
          for (int64_t line = 4 * four; line < scan.outer; ++line)
            scan_lines<Combine, 1>(scan, line);
        });
  } else {
    ParallelForEach{host, scan.length * std::min<int64_t>(scan.inner, kColumns)}(
        scan.outer, (scan.inner + kColumns - 1) / kColumns, 1,
        [&](int64_t block, int64_t group, int64_t) {
          scan_rows<Combine>(scan, block, group * kColumns,
                             std::min((group + 1) * kColumns, scan.inner));
        });
  }
}

template <class T>
void prefix_sum(Context& host, const algorithms::PrefixScan<T>& scan) {
  prefix_scan<algorithms::Sum<T>>(host, scan);
}

template <class T>
void prefix_product(Context& host, const algorithms::PrefixScan<T>& scan) {
  prefix_scan<algorithms::Product<T>>(host, scan);
}

}  // namespace onnxc::cpu
