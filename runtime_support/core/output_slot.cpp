#include "core/output_slot.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace onnxc {
namespace {

// Packs the tensors at `to`, with one copy for each stretch of neighbours.
void copy_tensors(char* to, const Sequence& sequence, Backend* backend) {
  for (const Sequence::Element* element = sequence.begin(); element != sequence.end();) {
    const char* const from = element->as<char>();
    size_t bytes = 0;
    for (; element != sequence.end() && element->data == from + bytes; ++element) {
      bytes += element->bytes;
    }
    if (backend == nullptr) {
      std::memcpy(to, from, bytes);
    } else if (bytes != 0) {
      backend->copy(to, from, bytes);
    }
    to += bytes;
  }
}

}  // namespace

void OutputSlot::write_sequence(const MemorySpace& space, const Sequence& sequence,
                                Backend* backend) {
  Side& side = *side_;
  size_t bytes = 0;
  for (const Sequence::Element& element : sequence) {
    bytes = std::min<size_t>(bytes + element.bytes, kMaxBytes + 1);
  }
  char* data = static_cast<char*>(side.buffer_in(space).reserve(bytes, space));
  copy_tensors(data, sequence, space.on_device || sequence.space().on_device ? backend : nullptr);

  auto* const tensors =
      static_cast<onnxc_value*>(side.parts.allocate(sequence.size() * sizeof(onnxc_value)));
  for (int64_t i = 0; i < sequence.size(); ++i) {
    const Sequence::Element& element = sequence[i];
    const bool same_shape =
        i > 0 && element.shape == sequence[i - 1].shape && element.rank == sequence[i - 1].rank;
    tensors[i] = {.kind = ONNXC_TENSOR,
                  .type = side.value.type,
                  .memory = memory_of(space),
                  .rank = element.rank,
                  .shape = same_shape ? tensors[i - 1].shape
                                      : side.parts.copy_of(element.shape, element.rank),
                  .data = data};
    data += element.bytes;
  }
  side.value = {.kind = ONNXC_SEQUENCE,
                .type = side.value.type,
                .memory = memory_of(space),
                .tensors = tensors,
                .length = sequence.size()};
}

void OutputSlot::own_strings() {
  if (value().kind == ONNXC_TENSOR) own_strings_of(value());
  for (const onnxc_value& tensor : std::span(value().tensors, value().length)) {
    own_strings_of(tensor);
  }
}

void OutputSlot::own_strings_of(const onnxc_value& tensor) {
  auto* const strings = static_cast<String*>(const_cast<void*>(tensor.data));
  for (String& string : std::span(strings, checked_bytes(1, tensor.shape, tensor.rank))) {
    char* const bytes = static_cast<char*>(side_->parts.allocate(string.size + 1));
    *std::copy_n(string.data, string.size, bytes) = '\0';
    string.data = bytes;
  }
}

}  // namespace onnxc
