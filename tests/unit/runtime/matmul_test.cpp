#include "onnxc/cpu/matmul.h"

#include "dense_test.h"
#include "onnxc/cpu/attention.h"

namespace onnxc::cpu {
namespace {

ONNXC_TEST_EACH_ISA(MatMulKernels);

enum class Layout { kPacked, kRows, kColumns };

// Unpacked products have two batches that share one b.
void check_matmul(Layout layout, int64_t m, int64_t n, int64_t k, int threads) {
  SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", layout " << int(layout));
  const int64_t batches = layout == Layout::kPacked ? 1 : 2;
  const int64_t a_stride = k + 3;
  const int64_t k_stride = layout == Layout::kColumns ? 1 : n;
  const int64_t n_stride = layout == Layout::kColumns ? k : 1;
  const auto a = random_floats(batches * m * a_stride);
  const auto b = random_floats(k * n);
  const StagedOutput output(batches * m, n);
  with_context(threads, [&](Context& host) {
    if (layout == Layout::kPacked) {
      const auto packed = in_panels(b.data(), k, n);
      packed_matmul(host,
                    output.attach(PackedMatMul{m, n, k, {a.data(), {a_stride, 1}}, packed.data()}));
    } else {
      matmul(host, output.attach(MatMul{{1, batches},
                                        m,
                                        n,
                                        k,
                                        {a.data(), {0, m * a_stride, a_stride, 1}},
                                        {b.data(), {0, 0, k_stride, n_stride}}}));
    }
  });
  output.expect(1e-4, [&](int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t i = 0; i < k; ++i)
      sum += a[row * a_stride + i] * b[i * k_stride + column * n_stride];
    return sum;
  });
}

TEST_P(MatMulKernels, EveryTileShape) {
  for (const Layout layout : {Layout::kPacked, Layout::kRows, Layout::kColumns}) {
    for (const int m : {0, 1, 2, 3, 4, 5, 6, 7, 19}) {
      for (const int n : {0, 1, 3, 8, 16, 21, 24, 32, 48, 64, 77, 144}) {
        for (const int k : {0, 1, 7, 37}) check_matmul(layout, m, n, k, 1);
      }
    }
  }
}

TEST_P(MatMulKernels, BlocksPassesAndThreads) {
  for (const Layout layout : {Layout::kPacked, Layout::kRows, Layout::kColumns}) {
    check_matmul(layout, 401, 150, 33, 3);
    check_matmul(layout, 70, 19, 2101, 2);
    check_matmul(layout, 1, 1000, 300, 2);
  }
}

void check_attention(int64_t queries, int64_t keys, int64_t d, int64_t e, int threads) {
  SCOPED_TRACE(testing::Message() << queries << " queries, " << keys << " keys");
  constexpr int64_t kBatch = 2, kHeads = 3;
  const auto q = random_floats(kBatch * queries * kHeads * d);
  const auto k = random_floats(kBatch * keys * kHeads * d);
  const auto v = random_floats(kBatch * keys * kHeads * e);
  auto bias = random_floats(queries * keys);
  for (size_t i = 1; keys > 1 && i < bias.size(); i += 5) bias[i] = -INFINITY;
  std::vector<float> y(kBatch * queries * kHeads * e, NAN);
  const auto by_token = [](const std::vector<float>& x, int64_t tokens, int64_t size) {
    return Strided<float, 4>{x.data(), {tokens * kHeads * size, size, kHeads * size, 1}};
  };
  with_context(threads, [&](Context& host) {
    attention(host, {kBatch,
                     kHeads,
                     queries,
                     keys,
                     d,
                     e,
                     0.7f,
                     false,
                     by_token(q, queries, d),
                     by_token(k, keys, d),
                     by_token(v, keys, e),
                     {bias.data(), {0, 0, keys, 1}},
                     y.data()});
  });
  for (int64_t row = 0; row < kBatch * queries * kHeads; ++row) {
    std::vector<double> sums(e);
    double total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      const int64_t other = (row / kHeads / queries * keys + key) * kHeads + row % kHeads;
      double score = 0;
      for (int64_t i = 0; i < d; ++i) score += q[row * d + i] * k[other * d + i];
      const double weight = std::exp(0.7 * score + bias[row / kHeads % queries * keys + key]);
      for (int64_t i = 0; i < e; ++i) sums[i] += weight * v[other * e + i];
      total += weight;
    }
    for (int64_t i = 0; i < e; ++i)
      ASSERT_NEAR(y[row * e + i], keys == 0 ? 0 : sums[i] / total, 1e-5);
  }
}

TEST_P(MatMulKernels, Attention) {
  check_attention(1, 1, 5, 3, 1);
  check_attention(4, 0, 8, 8, 1);
  check_attention(1, 50, 64, 64, 1);
  check_attention(16, 16, 32, 32, 1);
  check_attention(83, 77, 22, 19, 3);
}

}  // namespace
}  // namespace onnxc::cpu
