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
  explicit InputChecker(const onnxc_signature& signature);

  // `typed`: a C++ type vouches for the element types, which the values leave out.
  void begin_run(bool typed);
  void accept(size_t position, const onnxc_value& given, size_t tensor_stride);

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
  std::vector<Binding> bindings_;
  Arena sequence_parts_;
  uint64_t run_ = 0;
  bool typed_ = false;
};

}  // namespace onnxc
