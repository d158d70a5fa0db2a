#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "onnxc/element_type.h"
#include "onnxc/fail.h"

namespace onnxc {

class Sequence;

using Extents = std::initializer_list<int64_t>;

// What a model's generated execute() works with: one run's inputs and outputs, and the memory and
// threads that last from run to run. Inputs have been checked against the signature.
class Context {
 public:
  bool has_input(int position) const;
  int64_t input_dim(int position, int axis) const;  // 0 when the input is absent
  template <class T>
  const T* input(int position);
  const Sequence* input_sequence(int position);

  // Sizes an output and returns where to write it.
  template <class T>
  T* output(int position, Extents shape);
  Sequence* output_sequence(int position);  // emptied
  void omit_output(int position);

  // Scratch buffer `index`, 64-byte aligned and never null. It grows when it is too small, and
  // then loses its contents.
  template <class T>
  T* buffer(int index, Extents shape);
  Sequence* sequence(int index);  // as its last user left it

  // Temporary memory for one runtime kernel, valid until the next call.
  void* workspace(size_t bytes);
  // Room for the bytes of a string, valid until the run ends.
  char* string_storage(size_t bytes);

  template <class T>
  const T* weights(size_t byte_offset) const;

  // Calls body(begin, end) on ranges that cover [0, count), each of at least `grain` items, on the
  // model's threads. A failure in any range fails the run.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body);
  int threads() const;
  static int thread_index();  // in [0, threads()) within a parallel_for

  void stop_if_cancelled() const;  // fails the run when another thread has cancelled it
  uint64_t next_seed();            // from the caller's seed; differs on each call
  void profile(int section);       // charges the time since the last call to `section`
};

}  // namespace onnxc
