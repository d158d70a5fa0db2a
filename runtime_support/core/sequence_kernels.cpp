#include "onnxc/sequence_kernels.h"

#include <cinttypes>

namespace onnxc::sequence_kernels {

void require_rank(const Sequence::Element& element, int64_t rank, const char* where) {
  if (element.rank == rank) return;
  fail_with(ONNXC_RUN_FAILED, "%s: an element of the sequence has rank %d, expected %" PRId64,
            where, element.rank, rank);
}

int64_t find_common_size(const SizeParameters& p) {
  int64_t size = -1;
  for (const Sequence::Element& element : *p.sequence) {
    require_rank(element, p.rank, p.where);
    if (size >= 0 && element.shape[p.axis] != size) {
      fail_with(ONNXC_RUN_FAILED,
                "%s: the tensors to join have sizes %" PRId64 " and %" PRId64 " on axis %" PRId64,
                p.where, size, element.shape[p.axis], p.axis);
    }
    size = element.shape[p.axis];
  }
  return size < 0 ? 0 : size;
}

int64_t find_total_size(const SizeParameters& p) {
  int64_t total = 0;
  for (const Sequence::Element& element : *p.sequence) {
    require_rank(element, p.rank, p.where);
    total = static_cast<int64_t>(checked_bytes(1, {total + element.shape[p.axis]}));
  }
  return total;
}

void require_split_sizes(const int64_t* sizes, int64_t count, int64_t extent, const char* where) {
  int64_t left = extent;
  for (int64_t part = 0; part < count; left -= sizes[part++]) {
    if (sizes[part] >= 0 && sizes[part] <= left) continue;
    fail_with(ONNXC_RUN_FAILED, "%s: split holds %" PRId64 ", expected 0 to %" PRId64, where,
              sizes[part], left);
  }
  if (left == 0) return;
  fail_with(ONNXC_RUN_FAILED, "%s: the sum of split is %" PRId64 ", expected %" PRId64, where,
            extent - left, extent);
}

}  // namespace onnxc::sequence_kernels
