// For operators of your own domain. With `--custom-op com.example::Scale=scale`, define
//
//   void scale(const onnxc::CustomCall& call);
//
// and, if the model leaves sizes of its outputs open, also
//
//   void scale_shapes(const onnxc::CustomCall& call);
//
// which sees attributes and shapes but no elements, and calls set_shape(). Either may throw, which
// fails the run. Outputs must depend only on the inputs and attributes.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "onnxc/context.h"
#include "onnxc/element_type.h"
#include "onnxc/narrow_types.h"

namespace onnxc {

class CustomCall;

template <class T>
inline constexpr ElementType kElementTypeOf{};
#define ONNXC_X(enumerator, number, name, type, bytes) \
  template <>                                          \
  inline constexpr ElementType kElementTypeOf<type> = ElementType::enumerator;
ONNXC_ELEMENT_TYPES(ONNXC_X)
#undef ONNXC_X

inline constexpr int kMaxCustomOperands = 8;

enum class AttributeKind : int64_t { kIntegers, kReals, kString };

// As generated code describes a node.
struct CustomNode {
  void (*function)(const CustomCall&) = nullptr;
  const char* where = nullptr;
  int64_t input_count = 0;
  int64_t output_count = 0;
  // For each input, then each output: its type (0 when omitted), rank and extents (-1 if unknown).
  Extents layout = {};
  // For each attribute: its kind, where its name starts in `text`, and its values' start and count.
  Extents attributes = {};
  Extents integers = {};
  std::initializer_list<float> reals = {};
  const char* text = nullptr;
  const void *input0 = {}, *input1 = {}, *input2 = {}, *input3 = {};
  const void *input4 = {}, *input5 = {}, *input6 = {}, *input7 = {};
  void *output0 = {}, *output1 = {}, *output2 = {}, *output3 = {};
  void *output4 = {}, *output5 = {}, *output6 = {}, *output7 = {};
  int64_t* completed_layout = nullptr;  // for a shape function
};

// One execution of a node. Tensors are dense and row-major. Asking for an operand that the node
// lacks, or for one as the wrong type, fails the run.
class CustomCall {
 public:
  int input_count() const { return static_cast<int>(node_.input_count); }
  int output_count() const { return static_cast<int>(node_.output_count); }
  bool has_input(int position) const { return find(Role::kInput, position) != nullptr; }
  bool has_output(int position) const { return find(Role::kOutput, position) != nullptr; }
  ElementType input_type(int position) const;
  std::span<const int64_t> input_shape(int position) const;
  std::span<const int64_t> output_shape(int position) const;

  // In device memory when stream() is not null.
  template <class T>
  std::span<const T> input(int position) const {
    return elements<const T>(Role::kInput, position, kElementTypeOf<T>);
  }
  template <class T>
  std::span<T> output(int position) const {
    return elements<T>(Role::kOutput, position, kElementTypeOf<T>);
  }

  // Attributes. An absent list is empty.
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const float> reals(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t absent) const;
  float real(std::string_view name, float absent) const;
  std::string_view string(std::string_view name, std::string_view absent) const;

  // For parallel_for() and workspace().
  Context& host() const { return host_; }
  // The cudaStream_t for all of a CUDA function's work, which may be recorded in a CUDA graph and
  // replayed without calling the function; so it must not synchronise or allocate.
  void* stream() const { return stream_; }

  // Only for a shape function.
  void set_shape(int output, std::span<const int64_t> shape) const;
  void set_shape(int output, Extents shape) const {
    set_shape(output, std::span(shape.begin(), shape.size()));
  }

  // For generated code.
  static void run(Context& host, const CustomNode& node, void* stream);

 private:
  enum class Role { kInput, kOutput };

  CustomCall(Context& host, const CustomNode& node, void* stream)
      : host_(host), node_(node), stream_(stream) {}

  template <class T>
  std::span<T> elements(Role role, int position, ElementType type) const {
    T* const data = static_cast<T*>(data_of(role, position, type));
    const std::span<const int64_t> shape = shape_of(role, position);
    return {data, checked_bytes(1, shape.data(), shape.size())};
  }
  const int64_t* find(Role role, int position) const;  // in the layout
  const int64_t* require(Role role, int position) const;
  std::span<const int64_t> shape_of(Role role, int position) const;
  void* data_of(Role role, int position, ElementType type) const;
  template <class T>
  std::span<const T> attribute(std::string_view name, AttributeKind kind, const T* values) const;

  Context& host_;
  const CustomNode& node_;
  void* stream_;
};

}  // namespace onnxc
