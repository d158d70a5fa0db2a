#pragma once

#include <cstring>

#include "onnxc/context.h"
#include "onnxc/sequence_groups.h"

namespace onnxc {

inline void copy_rows(Context&, const RowCopy& copy) {
  if (copy.row_bytes == 0) return;
  for (int64_t row = 0; row < copy.rows; ++row) {
    std::memcpy(static_cast<char*>(copy.to) + row * copy.to_pitch,
                static_cast<const char*>(copy.from) + row * copy.from_pitch, copy.row_bytes);
  }
}

struct HostCopier {
  void add(const RowCopy& copy) const { copy_rows(host, copy); }
  void finish() const {}

  Context& host;
};

inline HostCopier copier_for(Context& host) { return {host}; }

inline Context& host_of(Context& host) { return host; }

namespace cpu {
using namespace sequence_kernels;
}

}  // namespace onnxc
