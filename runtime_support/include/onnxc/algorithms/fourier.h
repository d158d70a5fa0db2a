#pragma once

#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "onnxc/scalar.h"

// The fast Fourier transform. Lengths made of 2, 3 and 5 take Stockham passes; any other becomes a
// convolution at a power of two, by Bluestein's method.
namespace onnxc::algorithms {

// The first `bins` terms of the forward transform of each row of x[rows, length, 2].
template <class T>
struct FourierTransform {
  int64_t rows;
  int64_t length;
  int64_t bins;
  bool in_float64;  // whatever T is
  const T* x;
  T* y;
};

inline bool has_only_small_factors(int64_t length) {
  for (const int64_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// Never fused with a sum, so that the GPU rounds as the CPU does.
template <class Real>
ONNXC_HOST_DEVICE Real rounded_product(Real a, Real b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Real, float>) return __fmul_rn(a, b);
#endif
  return a * b;
}

template <class Real>
struct Complex {
  Real re;
  Real im;

  ONNXC_HOST_DEVICE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  ONNXC_HOST_DEVICE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  ONNXC_HOST_DEVICE Complex operator*(Real factor) const {
    return {rounded_product(re, factor), rounded_product(im, factor)};
  }
  ONNXC_HOST_DEVICE Complex operator*(Complex b) const { return *this * b.re + times_i() * b.im; }
  ONNXC_HOST_DEVICE Complex times_i() const { return {-im, re}; }
  ONNXC_HOST_DEVICE Complex conjugate() const { return {re, -im}; }
};

// The tables of one length, which point into memory that the caller provides.
template <class Real>
struct FourierPlan {
  int64_t length;
  int64_t size;                     // of the transforms that run
  Complex<Real>* roots = nullptr;   // [size]: exp(-2 pi i k / size)
  Complex<Real>* chirp = nullptr;   // [length]: exp(-pi i k^2 / length)
  Complex<Real>* filter = nullptr;  // [size]: the transform of the conjugate chirp, over `size`

  explicit FourierPlan(int64_t signal_length) : length(signal_length), size(signal_length) {
    if (has_only_small_factors(length)) return;
    size = 1;
    while (size < 2 * length - 1) size *= 2;
  }

  ONNXC_HOST_DEVICE bool convolves() const { return size != length; }
  int64_t table_count() const { return convolves() ? 3 * size + length : size; }
  int64_t scratch_count(int64_t rows) const { return 2 * rows * size; }
};

// Calls run(plan). Bluestein's three transforms lose digits, so they are always in float64.
template <class T, class Run>
void with_plan(const FourierTransform<T>& task, Run run) {
  if (task.rows == 0) return;
  if (!task.in_float64 && has_only_small_factors(task.length))
    return run(FourierPlan<T>(task.length));
  run(FourierPlan<double>(task.length));
}

namespace fourier_steps {

// exp(-2 pi i part / whole)
template <class Real>
ONNXC_HOST_DEVICE Complex<Real> root_of_unity(int64_t part, int64_t whole) {
  constexpr double kTurn = 6.283185307179586;
  const double angle = kTurn * static_cast<double>(part) / static_cast<double>(whole);
  return {static_cast<Real>(scalar::cos(angle)), static_cast<Real>(-scalar::sin(angle))};
}

template <class Real>
struct FillTables {
  FourierPlan<Real> plan;

  ONNXC_HOST_DEVICE Complex<Real> chirp(int64_t k) const {
    const auto square = static_cast<uint64_t>(k) * static_cast<uint64_t>(k);
    return root_of_unity<Real>(static_cast<int64_t>(square % (2 * plan.length)), 2 * plan.length);
  }

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t, int64_t k) const {
    plan.roots[k] = root_of_unity<Real>(k, plan.size);
    if (!plan.convolves()) return;
    const int64_t distance = scalar::min(k, plan.size - k);
    const Complex<Real> term = distance < plan.length ? chirp(distance) : Complex<Real>{};
    if (k < plan.length) plan.chirp[k] = term;
    plan.filter[k] = term.conjugate() * (1 / static_cast<Real>(plan.size));
  }
};

// Splits each of the `stride` interleaved transforms of a row into kRadix shorter ones.
template <class Real, int kRadix>
struct Pass {
  const Complex<Real>* roots;
  int64_t size;
  int64_t stride;
  const Complex<Real>* from;
  Complex<Real>* to;

  ONNXC_HOST_DEVICE void butterfly(const Complex<Real>* a, Complex<Real>* b) const {
    if constexpr (kRadix == 2) {
      b[0] = a[0] + a[1];
      b[1] = a[0] - a[1];
    } else if constexpr (kRadix == 4) {
      const Complex<Real> turned = (a[3] - a[1]).times_i();
      b[0] = (a[0] + a[2]) + (a[1] + a[3]);
      b[1] = (a[0] - a[2]) + turned;
      b[2] = (a[0] + a[2]) - (a[1] + a[3]);
      b[3] = (a[0] - a[2]) - turned;
    } else {
      // Terms j and kRadix - j have conjugate factors, and so have results k and kRadix - k.
      b[0] = a[0];
      for (int j = 1; j < kRadix; ++j) b[0] = b[0] + a[j];
      for (int k = 1; k <= kRadix / 2; ++k) {
        Complex<Real> even = a[0];
        Complex<Real> odd = {};
        for (int j = 1; j <= kRadix / 2; ++j) {
          const Complex<Real> root = roots[j * k % kRadix * (size / kRadix)];
          const Complex<Real> sum = a[j] + a[kRadix - j];
          const Complex<Real> difference = a[j] - a[kRadix - j];
          even = even + sum * root.re;
          odd = odd + difference.times_i() * root.im;
        }
        b[k] = even + odd;
        b[kRadix - k] = even - odd;
      }
    }
  }

  ONNXC_HOST_DEVICE void operator()(int64_t row, int64_t position, int64_t lane) const {
    const int64_t base = row * size + lane;
    Complex<Real> a[kRadix];
    Complex<Real> b[kRadix];
    for (int j = 0; j < kRadix; ++j) a[j] = from[base + position * stride + j * (size / kRadix)];
    butterfly(a, b);
    to[base + position * kRadix * stride] = b[0];
    for (int k = 1; k < kRadix; ++k) {
      to[base + (position * kRadix + k) * stride] = b[k] * roots[position * k * stride];
    }
  }
};

// Transforms the rows in `data`, going back and forth between it and `spare`, which may swap.
template <class ForEach, class Real>
void run_passes(const ForEach& for_each, const FourierPlan<Real>& plan, int64_t rows,
                Complex<Real>*& data, Complex<Real>*& spare) {
  int64_t stride = 1;
  const auto passes = [&]<int kRadix>(std::integral_constant<int, kRadix>) {
    for (; plan.size / stride % kRadix == 0; stride *= kRadix) {
      for_each(rows, plan.size / stride / kRadix, stride,
               Pass<Real, kRadix>{plan.roots, plan.size, stride, data, spare});
      std::swap(data, spare);
    }
  };
  passes(std::integral_constant<int, 4>());
  passes(std::integral_constant<int, 2>());
  passes(std::integral_constant<int, 3>());
  passes(std::integral_constant<int, 5>());
}

template <class Real, class T>
struct Load {
  FourierPlan<Real> plan;
  const T* x;
  Complex<Real>* data;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex<Real> value = {};
    if (k < plan.length) {
      const T* parts = x + 2 * (row * plan.length + k);
      value = {parts[0], parts[1]};
      if (plan.convolves()) value = value * plan.chirp[k];
    }
    data[row * plan.size + k] = value;
  }
};

// Conjugating here and in Store turns the forward transform between them into an inverse one.
template <class Real>
struct ApplyFilter {
  FourierPlan<Real> plan;
  Complex<Real>* data;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex<Real>& value = data[row * plan.size + k];
    value = (value * plan.filter[k]).conjugate();
  }
};

template <class Real, class T>
struct Store {
  FourierPlan<Real> plan;
  const Complex<Real>* data;
  int64_t bins;
  T* y;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex<Real> value = data[row * plan.size + k];
    if (plan.convolves()) value = value.conjugate() * plan.chirp[k];
    y[2 * (row * bins + k)] = static_cast<T>(value.re);
    y[2 * (row * bins + k) + 1] = static_cast<T>(value.im);
  }
};

}  // namespace fourier_steps

// Makes the tables in table_count() elements of `memory`, and returns the element after them.
template <class ForEach, class Real>
Complex<Real>* prepare(const ForEach& for_each, FourierPlan<Real>& plan, Complex<Real>* memory) {
  plan.roots = memory;
  Complex<Real>* spare = nullptr;
  if (plan.convolves()) {
    plan.chirp = plan.roots + plan.size;
    plan.filter = plan.chirp + plan.length;
    spare = plan.filter + plan.size;
  }
  for_each(1, 1, plan.size, fourier_steps::FillTables<Real>{plan});
  if (plan.convolves()) fourier_steps::run_passes(for_each, plan, 1, plan.filter, spare);
  return memory + plan.table_count();
}

// Transforms `rows` rows from `first`, with scratch_count(rows) elements of scratch.
template <class ForEach, class Real, class T>
void transform_rows(const ForEach& for_each, const FourierPlan<Real>& plan,
                    const FourierTransform<T>& task, int64_t first, int64_t rows,
                    Complex<Real>* scratch) {
  using namespace fourier_steps;
  Complex<Real>* data = scratch;
  Complex<Real>* spare = scratch + rows * plan.size;
  for_each(1, rows, plan.size, Load<Real, T>{plan, task.x + 2 * first * task.length, data});
  run_passes(for_each, plan, rows, data, spare);
  if (plan.convolves()) {
    for_each(1, rows, plan.size, ApplyFilter<Real>{plan, data});
    run_passes(for_each, plan, rows, data, spare);
  }
  for_each(1, rows, task.bins,
           Store<Real, T>{plan, data, task.bins, task.y + 2 * first * task.bins});
}

}  // namespace onnxc::algorithms
