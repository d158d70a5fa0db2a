#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/driver/translation.h"
#include "compiler/planner/placement.h"

namespace onnxc::driver {

// What `inspect` shows of a translated model, in any of its formats. Borrows from the translation.
struct Report {
  struct Port {
    std::string name;
    std::string type;  // "optional float32[batch,3]"
  };
  struct Node {
    const ir::Origin* origin;
    std::string placement;  // "cpu" or "gpu"; "none" when it runs no code
    std::string reason;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  int kernels = 0;
  planner::PlacementCounts counts;
  int64_t weight_bytes = 0;
  int64_t scratch_buffers = 0;
  std::optional<int64_t> scratch_bytes;  // unless it depends on open dimensions or on data
};

Report report_on(Translation& translation);

}  // namespace onnxc::driver
