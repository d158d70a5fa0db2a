#pragma once

#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "onnxc/scalar.h"

// The fast Fourier transform, in float64. Lengths made of 2, 3 and 5 take Stockham passes; any
// other becomes a convolution at a power of two, by Bluestein's method.
namespace onnxc::algorithms {

// The first `bins` terms of the forward transform of each row of x[rows, length, 2].
template <class T>
struct FourierTransform {
  int64_t rows;
  int64_t length;
  int64_t bins;
  const T* x;
  T* y;
};

struct Complex {
  double re;
  double im;

  ONNXC_HOST_DEVICE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  ONNXC_HOST_DEVICE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  ONNXC_HOST_DEVICE Complex operator*(Complex b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  ONNXC_HOST_DEVICE Complex conjugate() const { return {re, -im}; }
};

// The tables of one length, which point into memory that the caller provides.
struct FourierPlan {
  int64_t length;
  int64_t size;               // of the transforms that run
  Complex* roots = nullptr;   // [size]: exp(-2 pi i k / size)
  Complex* chirp = nullptr;   // [length]: exp(-pi i k^2 / length)
  Complex* filter = nullptr;  // [size]: the transform of the conjugate chirp, over `size`

  explicit FourierPlan(int64_t signal_length) : length(signal_length), size(signal_length) {
    int64_t rest = length;
    for (const int64_t factor : {2, 3, 5}) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1) return;
    size = 1;
    while (size < 2 * length - 1) size *= 2;
  }

  ONNXC_HOST_DEVICE bool convolves() const { return size != length; }
  int64_t table_count() const { return convolves() ? 3 * size + length : size; }
  int64_t scratch_count(int64_t rows) const { return 2 * rows * size; }
};

namespace fourier_steps {

// exp(-2 pi i part / whole)
ONNXC_HOST_DEVICE inline Complex root_of_unity(int64_t part, int64_t whole) {
  constexpr double kTurn = 6.283185307179586;
  const double angle = kTurn * static_cast<double>(part) / static_cast<double>(whole);
  return {scalar::cos(angle), -scalar::sin(angle)};
}

struct FillTables {
  FourierPlan plan;

  ONNXC_HOST_DEVICE Complex chirp(int64_t k) const {
    const auto square = static_cast<uint64_t>(k) * static_cast<uint64_t>(k);
    return root_of_unity(static_cast<int64_t>(square % (2 * plan.length)), 2 * plan.length);
  }

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t, int64_t k) const {
    plan.roots[k] = root_of_unity(k, plan.size);
    if (!plan.convolves()) return;
    const int64_t distance = scalar::min(k, plan.size - k);
    const Complex term = distance < plan.length ? chirp(distance) : Complex{};
    if (k < plan.length) plan.chirp[k] = term;
    plan.filter[k] = term.conjugate() * Complex{1 / static_cast<double>(plan.size), 0};
  }
};

// Splits each of the `stride` interleaved transforms of a row into kRadix shorter ones.
template <int kRadix>
struct Pass {
  const Complex* roots;
  int64_t size;
  int64_t stride;
  const Complex* from;
  Complex* to;

  ONNXC_HOST_DEVICE void butterfly(const Complex* a, Complex* b) const {
    if constexpr (kRadix == 2) {
      b[0] = a[0] + a[1];
      b[1] = a[0] - a[1];
    } else if constexpr (kRadix == 4) {
      const Complex turned = {a[1].im - a[3].im, a[3].re - a[1].re};
      b[0] = (a[0] + a[2]) + (a[1] + a[3]);
      b[1] = (a[0] - a[2]) + turned;
      b[2] = (a[0] + a[2]) - (a[1] + a[3]);
      b[3] = (a[0] - a[2]) - turned;
    } else {
      // Terms j and kRadix - j have conjugate factors, and so have results k and kRadix - k.
      b[0] = a[0];
      for (int j = 1; j < kRadix; ++j) b[0] = b[0] + a[j];
      for (int k = 1; k <= kRadix / 2; ++k) {
        Complex even = a[0];
        Complex odd = {};
        for (int j = 1; j <= kRadix / 2; ++j) {
          const Complex root = roots[j * k % kRadix * (size / kRadix)];
          const Complex sum = a[j] + a[kRadix - j];
          const Complex difference = a[j] - a[kRadix - j];
          even = even + Complex{sum.re * root.re, sum.im * root.re};
          odd = odd + Complex{-difference.im * root.im, difference.re * root.im};
        }
        b[k] = even + odd;
        b[kRadix - k] = even - odd;
      }
    }
  }

  ONNXC_HOST_DEVICE void operator()(int64_t row, int64_t position, int64_t lane) const {
    const int64_t base = row * size + lane;
    Complex a[kRadix];
    Complex b[kRadix];
    for (int j = 0; j < kRadix; ++j) a[j] = from[base + position * stride + j * (size / kRadix)];
    butterfly(a, b);
    to[base + position * kRadix * stride] = b[0];
    for (int k = 1; k < kRadix; ++k) {
      to[base + (position * kRadix + k) * stride] = b[k] * roots[position * k * stride];
    }
  }
};

// Transforms the rows in `data`, going back and forth between it and `spare`, which may swap.
template <class ForEach>
void run_passes(const ForEach& for_each, const FourierPlan& plan, int64_t rows, Complex*& data,
                Complex*& spare) {
  int64_t stride = 1;
  const auto passes = [&]<int kRadix>(std::integral_constant<int, kRadix>) {
    for (; plan.size / stride % kRadix == 0; stride *= kRadix) {
      for_each(rows, plan.size / stride / kRadix, stride,
               Pass<kRadix>{plan.roots, plan.size, stride, data, spare});
      std::swap(data, spare);
    }
  };
  passes(std::integral_constant<int, 4>());
  passes(std::integral_constant<int, 2>());
  passes(std::integral_constant<int, 3>());
  passes(std::integral_constant<int, 5>());
}

template <class T>
struct Load {
  FourierPlan plan;
  const T* x;
  Complex* data;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex value = {};
    if (k < plan.length) {
      const T* parts = x + 2 * (row * plan.length + k);
      value = {parts[0], parts[1]};
      if (plan.convolves()) value = value * plan.chirp[k];
    }
    data[row * plan.size + k] = value;
  }
};

// Conjugating here and in Store turns the forward transform between them into an inverse one.
struct ApplyFilter {
  FourierPlan plan;
  Complex* data;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex& value = data[row * plan.size + k];
    value = (value * plan.filter[k]).conjugate();
  }
};

template <class T>
struct Store {
  FourierPlan plan;
  const Complex* data;
  int64_t bins;
  T* y;

  ONNXC_HOST_DEVICE void operator()(int64_t, int64_t row, int64_t k) const {
    Complex value = data[row * plan.size + k];
    if (plan.convolves()) value = value.conjugate() * plan.chirp[k];
    y[2 * (row * bins + k)] = static_cast<T>(value.re);
    y[2 * (row * bins + k) + 1] = static_cast<T>(value.im);
  }
};

}  // namespace fourier_steps

// Makes the tables in table_count() elements of `memory`, and returns the element after them.
template <class ForEach>
Complex* prepare(const ForEach& for_each, FourierPlan& plan, Complex* memory) {
  plan.roots = memory;
  Complex* spare = nullptr;
  if (plan.convolves()) {
    plan.chirp = plan.roots + plan.size;
    plan.filter = plan.chirp + plan.length;
    spare = plan.filter + plan.size;
  }
  for_each(1, 1, plan.size, fourier_steps::FillTables{plan});
  if (plan.convolves()) fourier_steps::run_passes(for_each, plan, 1, plan.filter, spare);
  return memory + plan.table_count();
}

// Transforms `rows` rows from `first`, with scratch_count(rows) elements of scratch.
template <class ForEach, class T>
void transform_rows(const ForEach& for_each, const FourierPlan& plan,
                    const FourierTransform<T>& task, int64_t first, int64_t rows,
                    Complex* scratch) {
  using namespace fourier_steps;
  Complex* data = scratch;
  Complex* spare = scratch + rows * plan.size;
  for_each(1, rows, plan.size, Load<T>{plan, task.x + 2 * first * task.length, data});
  run_passes(for_each, plan, rows, data, spare);
  if (plan.convolves()) {
    for_each(1, rows, plan.size, ApplyFilter{plan, data});
    run_passes(for_each, plan, rows, data, spare);
  }
  for_each(1, rows, task.bins, Store<T>{plan, data, task.bins, task.y + 2 * first * task.bins});
}

}  // namespace onnxc::algorithms
