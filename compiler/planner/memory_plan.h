#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/program.h"

namespace onnxc::planner {

// Where a node writes one of its results.
struct Storage {
  enum class Kind : uint8_t {
    kBuffer,       // scratch buffer `index`, shared by values whose lifetimes are disjoint
    kAlternating,  // buffers `index` and `index + 1` by turns, as a loop's next carried value
    kOutput,       // graph output `index`
    kInPlace,      // over the operand that it updates
    kSide,         // over the result of the If that hands it on
    kSequence,     // sequence `index`
  };
  Kind kind = Kind::kBuffer;
  int index = 0;
  const ir::Value* result = nullptr;  // of a side
};

struct MemoryPlan {
  std::unordered_map<const ir::Value*, Storage> storage;
  // The places in the IR that hand a sequence on for the last time, and so may move it.
  std::unordered_set<const ir::Value* const*> moves;
  // For each buffer, its device and the byte sizes of the values that take turns in it.
  struct Buffer {
    ir::Device device;
    ir::Exprs sizes;
  };
  std::vector<Buffer> buffers;
  int sequence_count = 0;
};

MemoryPlan plan_memory(ir::Program& program);

}  // namespace onnxc::planner
