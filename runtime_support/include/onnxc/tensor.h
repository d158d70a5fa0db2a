// The members of a model's Inputs and Outputs. All is inline, because a model's shared library
// exports only its C ABI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "onnxc/c_api.h"
#include "onnxc/element_type.h"

namespace onnxc {

class Session;

// What std::vector, std::array and std::span of T have in common.
template <class Range, class T>
concept RangeOf = requires(const Range& range) {
  requires std::is_same_v<std::remove_cvref_t<decltype(*range.data())>, T>;
  range.size();
};

// A tensor's extents, by value.
class Dims {
 public:
  static constexpr size_t kMaxRank = 32;

  Dims() {}
  Dims(const int64_t* extents, size_t rank) : rank_(rank) { copy(extents); }
  Dims(std::initializer_list<int64_t> extents) : Dims(extents.begin(), extents.size()) {}
  template <RangeOf<int64_t> Range>
  Dims(const Range& extents) : Dims(extents.data(), extents.size()) {}
  Dims(const Dims& other) : Dims(other.extents_, other.rank_) {}
  Dims& operator=(const Dims& other) {
    rank_ = other.rank_;
    copy(other.extents_);
    return *this;
  }

  size_t size() const { return rank_; }
  // Null past kMaxRank, which a run reports.
  const int64_t* data() const { return rank_ <= kMaxRank ? extents_ : nullptr; }
  const int64_t* begin() const { return extents_; }
  const int64_t* end() const { return extents_ + (rank_ <= kMaxRank ? rank_ : 0); }
  int64_t operator[](size_t axis) const { return extents_[axis]; }

  friend bool operator==(const Dims& a, const Dims& b) {
    const int64_t* other = b.begin();
    if (a.size() != b.size()) return false;
    for (const int64_t extent : a) {
      if (extent != *other++) return false;
    }
    return true;
  }

 private:
  void copy(const int64_t* extents) {
    for (size_t axis = 0; axis < rank_ && axis < kMaxRank; ++axis) extents_[axis] = extents[axis];
  }

  size_t rank_ = 0;
  int64_t extents_[kMaxRank];
};

// Any input or output, without its C++ element type.
class Operand {
 public:
  bool has_value() const { return value_.kind != ONNXC_ABSENT; }
  const onnxc_value& c_value() const { return value_; }

 protected:
  friend class Session;

  onnxc_value value_;
  size_t tensor_stride_ = sizeof(onnxc_value);  // between a sequence's tensors, in bytes
};

// Reads the operand `Base` as a tensor.
template <class T, class Base>
class TensorAccess : public Base {
 public:
  const T* data() const { return static_cast<const T*>(this->value_.data); }
  bool on_device() const { return this->value_.memory == ONNXC_DEVICE; }
  int rank() const { return this->value_.rank; }
  int64_t dim(int axis) const { return this->value_.shape[axis]; }
  Dims shape() const { return Dims(this->value_.shape, static_cast<size_t>(rank())); }
  size_t size() const {
    size_t count = this->has_value() ? 1 : 0;
    for (int axis = 0; axis < rank(); ++axis) count *= static_cast<size_t>(dim(axis));
    return count;
  }

  // Only for host memory.
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](size_t position) const { return data()[position]; }
};

// An output, with memory that later runs reuse. It may outlive its model.
class Output : public Operand {
 public:
  struct Storage {
    virtual ~Storage() = default;
  };

  Output() = default;
  Output(Output&& other) noexcept { *this = static_cast<Output&&>(other); }
  Output& operator=(Output&& other) noexcept {
    if (this == &other) return *this;
    delete storage_;
    storage_ = other.storage_;
    value_ = other.value_;
    other.storage_ = nullptr;
    other.value_ = {};
    return *this;
  }
  ~Output() { delete storage_; }

 private:
  friend class Session;

  Storage* storage_ = nullptr;
};

template <class T>
class Tensor : public TensorAccess<T, Output> {};

// An input tensor. It borrows its elements, except a scalar's. By default it is absent.
template <class T>
class TensorView : public TensorAccess<T, Operand> {
 public:
  TensorView() {}
  TensorView(const T* data, const Dims& shape) : dims_(shape) {
    // nvcc needs the type spelled out.
    this->value_ = onnxc_value{.kind = ONNXC_TENSOR,
                               .rank = static_cast<int32_t>(shape.size()),
                               .shape = dims_.data(),
                               .data = data};
  }
  // A run checks that the range holds enough elements.
  template <RangeOf<T> Range>
  TensorView(const Range& elements, const Dims& shape)
      : TensorView(elements.size() == 0 ? nullptr : elements.data(), shape) {
    this->value_.length = static_cast<int64_t>(elements.size());
  }
  TensorView(T scalar) : TensorView(nullptr, Dims()) {
    scalar_ = scalar;
    this->value_.data = &scalar_;
  }
  TensorView(const Tensor<T>& output) : TensorView(output.c_value()) {}
  explicit TensorView(const onnxc_value& value) { assign(value); }
  TensorView(const TensorView& other) : TensorAccess<T, Operand>() { *this = other; }
  TensorView& operator=(const TensorView& other) {
    assign(other.value_);
    scalar_ = other.scalar_;
    if (other.data() == &other.scalar_) this->value_.data = &scalar_;
    return *this;
  }

  // The elements of a CUDA model's input may be in device memory.
  static TensorView device(const T* data, const Dims& shape) {
    TensorView view(data, shape);
    view.value_.memory = ONNXC_DEVICE;
    return view;
  }

 private:
  void assign(const onnxc_value& value) {
    this->value_ = value;
    if (value.shape == nullptr) return;
    dims_ = Dims(value.shape, static_cast<size_t>(value.rank));
    this->value_.shape = dims_.data();
  }

  Dims dims_;
  T scalar_{};
};

template <class T>
TensorView<T> on_device(const T* data, const Dims& shape) {
  return TensorView<T>::device(data, shape);
}

// An output sequence.
template <class T>
class TensorSequence : public Output {
 public:
  size_t size() const { return static_cast<size_t>(value_.length); }
  TensorView<T> operator[](size_t position) const {
    return TensorView<T>(value_.tensors[position]);
  }
};

// An input sequence, which borrows its tensors. By default it is absent.
template <class T>
class SequenceView : public Operand {
 public:
  SequenceView() = default;
  SequenceView(const TensorView<T>* tensors, size_t length) {
    value_ = onnxc_value{.kind = ONNXC_SEQUENCE,
                         .tensors = length == 0 ? nullptr : &tensors->c_value(),
                         .length = static_cast<int64_t>(length)};
    tensor_stride_ = sizeof(TensorView<T>);
  }
  template <RangeOf<TensorView<T>> Range>
  SequenceView(const Range& tensors) : SequenceView(tensors.data(), tensors.size()) {}
  SequenceView(const TensorSequence<T>& output) { value_ = output.c_value(); }
};

}  // namespace onnxc
