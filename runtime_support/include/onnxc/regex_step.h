#pragma once

#include <cstdint>

namespace onnxc {

// One step of an automaton that follows all its paths at once, so matching takes linear time.
struct RegexStep {
  enum Kind : int32_t {
    kOneOf,  // takes a code point within one of the `first` kRange steps that follow
    kRange,  // from `first` to `second`
    kFork,   // goes on both `first` and `second` steps from here
    // These go on where they hold.
    kStart,
    kEnd,
    kLineStart,
    kLineEnd,
    kWordEdge,
    kNoWordEdge,
  };
  Kind kind;
  int32_t first = 0;
  int32_t second = 0;
};

}  // namespace onnxc
