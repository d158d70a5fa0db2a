#pragma once

#include <cstddef>
#include <cstdint>

#include "onnxc/c_api.h"
#include "onnxc/element_type.h"
#include "onnxc/fail.h"
#include "onnxc/memory.h"
#include "onnxc/sequence.h"

namespace onnxc {

// What a model's generated execute() works with: one run's inputs and outputs, and the memory and
// threads that last from run to run. Inputs have been checked against the signature.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  bool has_input(int position) const { return inputs_[position].kind != ONNXC_ABSENT; }
  // 0 when the input is absent. For a sequence, of its first tensor.
  int64_t input_dim(int position, int axis) const { return inputs_[position].shape[axis]; }
  // Never null. An input on the device is copied to the host, once per run.
  template <class T>
  const T* input(int position) {
    const onnxc_value& value = inputs_[position];
    inputs_read_[position] = true;
    return static_cast<const T*>(value.memory == ONNXC_HOST ? value.data : download(position));
  }
  const Sequence* input_sequence(int position);

  // Sizes an output and returns where to write it.
  template <class T>
  T* output(int position, Extents shape) {
    return static_cast<T*>(
        output_in(kHostMemory, position, shape, checked_bytes(sizeof(T), shape)));
  }
  Sequence* output_sequence(int position);  // emptied
  void omit_output(int position);

  // Scratch buffer `index`, 64-byte aligned and never null. It grows when it is too small, and
  // then loses its contents.
  template <class T>
  T* buffer(int index, Extents shape) {
    return static_cast<T*>(buffers_[index].reserve_exactly(checked_bytes(sizeof(T), shape)));
  }
  Sequence* sequence(int index);  // as its last user in this run left it

  // Temporary memory for one runtime kernel, 64-byte aligned and valid until the next call.
  void* workspace(size_t bytes) { return workspace_.reserve(bytes); }
  // Room for the bytes of a string, valid until the run ends.
  char* string_storage(size_t bytes) { return static_cast<char*>(run_arena_.allocate(bytes)); }

  template <class T>
  const T* weights(size_t byte_offset) const {
    return reinterpret_cast<const T*>(weights_ + byte_offset);
  }

  // Calls body(begin, end) on ranges that cover [0, count), each of at least `grain` items, on the
  // model's threads. A failure in any range fails the run. Nested in another, it runs inline.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body) {
    if (threads_ == 1 || count / 2 < grain) {
      if (count > 0) body(int64_t{0}, count);
      return;
    }
    share(count, grain, &body, [](const void* erased, int64_t begin, int64_t end) {
      (*static_cast<const Body*>(erased))(begin, end);
    });
  }
  int threads() const { return threads_; }
  static int thread_index();  // in [0, threads()) within a parallel_for

  // Fails the run when another thread has cancelled it.
  void stop_if_cancelled() const {
    if (__atomic_load_n(&cancelled_, __ATOMIC_RELAXED)) [[unlikely]] {
      fail_with(ONNXC_CANCELLED, "the run was cancelled");
    }
  }
  uint64_t next_seed();       // from the caller's seed; differs on each call
  void profile(int section);  // charges the time since the last call to `section`

  // For a Backend.

  const onnxc_signature& signature() const;
  size_t weight_bytes() const;
  int buffer_count() const;    // the memory plan's, for both devices together
  int sequence_count() const;  // likewise
  // As the caller gave it, in either memory. Each tensor of a sequence has its own `memory`.
  const onnxc_value& given_input(int position) const { return inputs_[position]; }
  // Whether any run has read the elements on the host.
  bool host_has_read(int position) const { return inputs_read_[position]; }
  uint64_t seeds_drawn() const { return seeds_drawn_; }
  // As it has been written so far in this run: absent at first.
  const onnxc_value& written_output(int position) const;
  // The memory that the caller will see as this output. An output has room for a host and a device
  // form at once, and the one asked for last counts; so the other can be copied to it.
  void* output_in(const MemorySpace& space, int position, const int64_t* shape, size_t rank,
                  size_t bytes);
  void* output_in(const MemorySpace& space, int position, Extents shape, size_t bytes) {
    return output_in(space, position, shape.begin(), shape.size(), bytes);
  }
  // What output_sequence() returned in this run, or null. Unless the backend publishes it, the
  // session does so in host memory.
  const Sequence* pending_sequence(int position) const;
  // Copies the tensors to the caller's output, through Backend::copy() where a device is involved.
  void publish_sequence(const MemorySpace& space, int position, const Sequence& sequence);

 private:
  // The only Context there is. It keeps the standard library out of this header.
  friend class Session;
  using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end);

  Context() = default;
  ~Context() = default;

  const void* download(int position);
  void share(int64_t count, int64_t grain, const void* body, RangeFunction call);

  onnxc_value* inputs_ = nullptr;
  bool* inputs_read_ = nullptr;
  Buffer* buffers_ = nullptr;
  const char* weights_ = nullptr;
  int threads_ = 1;
  bool cancelled_ = false;
  uint64_t seeds_drawn_ = 0;
  Buffer workspace_;
  Arena run_arena_;
};

}  // namespace onnxc
