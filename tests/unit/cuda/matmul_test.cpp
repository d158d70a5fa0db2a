#include <numeric>

#include "device_test.h"
#include "onnxc/cuda/products.cuh"

namespace onnxc::cuda {
namespace {

ONNXC_ON_EACH_PATH(GpuMatMul);

template <class T>
double element(const std::vector<T>& numbers, const Strided<T, 4>& view, Extents index) {
  return wide(numbers[std::inner_product(index.begin(), index.end(), view.strides, int64_t{0})]);
}

// `p` gives the sizes and strides.
template <class T>
void check_matmul(MatMul<T> p) {
  constexpr int64_t kRoom = 1 << 14;
  const std::vector<T> a = random_numbers<T>(kRoom);
  const std::vector<T> b = random_numbers<T>(kRoom, 0.25);
  const std::vector<T> bias = random_numbers<T>(p.columns, std::is_same_v<T, double> ? 0 : 1);
  const std::vector<T> addend = random_numbers<T>(p.batches[0] * p.batches[1] * p.rows * p.columns);
  std::vector<double> expected;
  for (int64_t i = 0; i < std::ssize(addend); ++i) {
    const int64_t batch = i / p.columns / p.rows;
    const int64_t outer = batch / p.batches[1];
    const int64_t inner = batch % p.batches[1];
    double sum = wide(bias[i % p.columns]) + wide(addend[i]);
    for (int64_t k = 0; k < p.depth; ++k) {
      sum += element(a, p.a, {outer, inner, i / p.columns % p.rows, k}) *
             element(b, p.b, {outer, inner, k, i % p.columns});
    }
    expected.push_back(sum);
  }
  const auto run = [&](Context& device) {
    const DeviceArray<T> operands[] = {DeviceArray(device, a, 1), DeviceArray(device, b),
                                       DeviceArray(device, bias), DeviceArray(device, addend)};
    const DeviceArray<T> y(device, std::ssize(addend));
    p.a.data = operands[0].data();
    p.b.data = operands[1].data();
    p.bias = std::is_same_v<T, double> ? nullptr : operands[2].data();
    p.addend = operands[3].data();
    p.y = y.data();
    matmul(device, p);
    EXPECT_TRUE(y.is_near(expected, 16 * rounding_error<T>(p.tf32)));
  };
  EXPECT_EQ(run_on_device(run), "");
}

template <class T>
void check_layouts(bool tf32) {
  const auto check = [&](int64_t depth, const Strided<T, 4>& a, const Strided<T, 4>& b) {
    check_matmul<T>({.batches = {2, 3},
                     .rows = 17,
                     .columns = 9,
                     .depth = depth,
                     .tf32 = tf32,
                     .a = a,
                     .b = b});
  };
  check(20, {.strides = {1020, 340, 20, 1}}, {.strides = {540, 180, 9, 1}});
  check(20, {.strides = {1020, 340, 1, 17}}, {.strides = {0, 0, 1, 20}});   // transposed, shared
  check(20, {.strides = {1020, 20, 60, 1}}, {.strides = {0, 400, 20, 2}});  // these need a copy
  check(0, {}, {});
}

TEST_P(GpuMatMul, EveryLayoutAndType) {
  for_each_format([]<class T>(bool tf32) { check_layouts<T>(tf32); });
  check_layouts<double>(false);
}

}  // namespace
}  // namespace onnxc::cuda
