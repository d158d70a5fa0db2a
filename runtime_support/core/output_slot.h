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
  OutputSlot() = default;
  OutputSlot(const OutputSlot&) = delete;
  OutputSlot& operator=(const OutputSlot&) = delete;

  const onnxc_value& value() const { return side_->value; }
  bool holds(const void* data) const {
    return side_->host.contains(data) || side_->device.contains(data);
  }

  void begin_run(int32_t type, bool keep_previous) {
    switched_ = keep_previous;
    if (switched_) switch_sides();
    side_->value.type = type;
    side_->parts.reset();
    omit();
  }
  // After a failed run: back to the previous value if that was kept, else absent.
  void abandon_run() {
    omit();
    if (switched_) switch_sides();
  }

  void* write_tensor(const MemorySpace& space, const int64_t* shape, size_t rank, size_t bytes) {
    void* const data = side_->buffer_in(space).reserve(bytes, space);
    auto* const extents = static_cast<int64_t*>(side_->shape.reserve(rank * sizeof(int64_t)));
    for (size_t axis = 0; axis < rank; ++axis) extents[axis] = shape[axis];
    onnxc_value& value = side_->value;
    value.kind = ONNXC_TENSOR;
    value.memory = memory_of(space);
    value.rank = static_cast<int32_t>(rank);
    value.shape = extents;
    value.data = data;
    return data;
  }
  // `backend` is needed only when either side is on a device.
  void write_sequence(const MemorySpace& space, const Sequence& sequence, Backend* backend);
  void omit() { side_->value = {.type = value().type}; }
  // Copies the bytes that the value's strings borrow.
  void own_strings();

 private:
  struct Side {
    onnxc_value value;
    Buffer host;
    Buffer device;
    Buffer shape;
    Arena parts;  // a sequence's tensors and their shapes, and the bytes of strings

    Buffer& buffer_in(const MemorySpace& space) { return space.on_device ? device : host; }
  };

  static int32_t memory_of(const MemorySpace& space) {
    return space.on_device ? ONNXC_DEVICE : ONNXC_HOST;
  }
  void switch_sides() { side_ = side_ == &sides_[0] ? &sides_[1] : &sides_[0]; }
  void own_strings_of(const onnxc_value& tensor);

  Side sides_[2];
  Side* side_ = &sides_[0];
  bool switched_ = false;
};

}  // namespace onnxc
