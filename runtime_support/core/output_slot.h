#pragma once

#include "onnxc/backend.h"
#include "onnxc/memory.h"
#include "onnxc/sequence.h"
#include "onnxc/tensor.h"

namespace onnxc {

// The memory of one output. It has two sides, so that a run can write one while it reads its
// predecessor's result, as an input, from the other.
class OutputSlot final : public Output::Storage {
 public:
  const onnxc_value& value() const { return sides_[current_].value; }
  bool holds(const void* data) const {
    const Side& side = sides_[current_];
    return side.host.contains(data) || side.device.contains(data);
  }

  void begin_run(int32_t type, bool keep_previous) {
    switched_ = keep_previous;
    if (switched_) current_ = 1 - current_;
    sides_[current_].value = {.type = type};
    sides_[current_].parts.reset();
  }
  // After a failed run: back to the previous value if that was kept, else absent.
  void abandon_run() {
    omit();
    if (switched_) current_ = 1 - current_;
  }

  void* write_tensor(const MemorySpace& space, const int64_t* shape, size_t rank, size_t bytes);
  // `backend` is needed only when either side is on a device.
  void write_sequence(const MemorySpace& space, const Sequence& sequence, Backend* backend);
  void omit() { sides_[current_].value = {.type = value().type}; }
  // Copies the bytes that the value's strings borrow.
  void own_strings();

 private:
  struct Side {
    onnxc_value value;
    Buffer host;
    Buffer device;
    Arena parts;  // shapes, a sequence's tensors and the bytes of strings

    Buffer& buffer_in(const MemorySpace& space) { return space.on_device ? device : host; }
  };

  void own_strings_of(const onnxc_value& tensor);

  Side sides_[2];
  int current_ = 0;
  bool switched_ = false;
};

}  // namespace onnxc
