#pragma once

#include "onnxc/algorithms/prefix_scan.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

template <class Combine, class T>
void prefix_scan(Context& host, const algorithms::PrefixScan<T>& scan) {
  constexpr int kColumns = 64;
  if (scan.inner == 1) {
    ParallelForEach{host, scan.length}(scan.outer, 1, 1,
                                       algorithms::ScanLines<T, Combine, 1>{scan});
  } else {
    ParallelForEach{host, scan.length * std::min<int64_t>(scan.inner, kColumns)}(
        scan.outer, (scan.inner + kColumns - 1) / kColumns, 1,
        algorithms::ScanLines<T, Combine, kColumns>{scan});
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
