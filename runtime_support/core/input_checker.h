#pragma once

#include <string>
#include <vector>

#include "onnxc/c_api.h"
#include "onnxc/memory.h"

namespace onnxc {

// Checks one run's inputs against the signature, and copies all of them but their elements: the
// caller's shapes may lie in outputs that the run overwrites.
class InputChecker {
 public:
  struct Given {
    const onnxc_value& value;
    size_t tensor_stride;  // between a sequence's tensors, in bytes
  };

  explicit InputChecker(const onnxc_signature& signature);

  // `typed`: a C++ type vouches for the element types, which the values leave out.
  // given(position) returns a Given.
  template <class Source>
  void accept_all(bool typed, const Source& given) {
    bool repeated = last_accepted_;
    for (size_t i = 0; i < values_.size() && repeated; ++i) {
      repeated = accept_repeat(i, given(i).value, typed);
    }
    if (repeated) return;
    begin_full_check(typed);
    for (size_t i = 0; i < values_.size(); ++i) accept(i, given(i).value, given(i).tensor_stride);
    last_accepted_ = true;
  }

  onnxc_value* values() { return values_.data(); }

 private:
  struct Place {
    size_t position;
    int64_t tensor = -1;  // within a sequence
  };
  struct Binding {
    uint64_t run = 0;  // the last one that bound the symbol
    int64_t size = 0;
    Place place;
    int axis = 0;
  };

  // What a repeat of the last accepted tensor needs of its data.
  struct Needs {
    int64_t count = 0;
    uintptr_t alignment = 1;
  };

  // Most runs have the shapes of the one before, which spares nearly all checks.
  bool accept_repeat(size_t position, const onnxc_value& given, bool typed) {
    onnxc_value& last = values_[position];
    if (given.kind != last.kind) return false;
    if (given.kind == ONNXC_ABSENT) return true;
    const Needs& needs = needs_[position];
    if (needs.count == 0 || given.rank != last.rank || given.memory != last.memory ||
        (!typed && given.type != last.type) || (given.length != 0 && given.length < needs.count) ||
        given.data == nullptr || !is_aligned(given.data, needs.alignment) ||
        (given.shape == nullptr && given.rank != 0)) {
      return false;
    }
    for (int axis = 0; axis < given.rank; ++axis) {
      if (given.shape[axis] != last.shape[axis]) return false;
    }
    last.data = given.data;
    return true;
  }
  static bool is_aligned(const void* data, uintptr_t alignment) {
    return (reinterpret_cast<uintptr_t>(data) & (alignment - 1)) == 0;
  }

  void begin_full_check(bool typed);
  void accept(size_t position, const onnxc_value& given, size_t tensor_stride);
  void accept_sequence(size_t position, const onnxc_value& given, size_t tensor_stride);
  onnxc_value checked_tensor(Place place, const onnxc_value& given, int64_t* shape);
  void check_kind(Place place, const onnxc_value& given, int32_t kind) const;
  void check_rank(Place place, const onnxc_value& given) const;
  int64_t check_shape(Place place, const onnxc_value& given);
  void bind(int32_t symbol, Place place, int axis, int64_t size);
  void check_data(Place place, const onnxc_value& given, int64_t count) const;

  std::string describe(Place place) const;
  [[noreturn]] __attribute__((cold, format(printf, 3, 4))) void reject(Place place,
                                                                       const char* format,
                                                                       ...) const;
  [[noreturn]] __attribute__((cold)) void reject_shape(Place place, const onnxc_value& given) const;

  const onnxc_signature& signature_;
  std::vector<onnxc_value> values_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<Needs> needs_;  // with a count of 0 where every run needs the full check
  std::vector<Binding> bindings_;
  Arena sequence_parts_;
  uint64_t run_ = 0;
  bool typed_ = false;
  bool last_accepted_ = false;
};

}  // namespace onnxc
