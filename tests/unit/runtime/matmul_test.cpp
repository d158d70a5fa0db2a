#include "onnxc/cpu/matmul.h"

#include "cpu/paired.h"
#include "dense_test.h"
#include "onnxc/cpu/attention.h"

namespace onnxc::cpu {
namespace {

ONNXC_TEST_EACH_ISA(MatMulKernels);

enum class Layout { kPacked, kBalanced, kRows, kColumns };

// Unpacked products have two batches that share one b.
void check_matmul(Layout layout, int64_t m, int64_t n, int64_t k, int threads) {
  SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", layout " << int(layout));
  const int64_t batches = layout <= Layout::kBalanced ? 1 : 2;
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
    } else if (layout == Layout::kBalanced) {
      const Balanced w(b, k, n);
      packed_matmul(host,
                    output.attach(PackedMatMul{
                        m, n, k, {a.data(), {a_stride, 1}}, w.panels.data(), w.balance.data()}));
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

TEST_P(MatMulKernels, FewColumns) {
  for (const Layout layout : {Layout::kPacked, Layout::kRows, Layout::kBalanced}) {
    for (const int m : {20, 21, 24, 25, 29, 43}) {
      for (const int n : {4, 8, 9, 16, 17, 24}) {
        for (const int k : {16, 50, 288}) check_matmul(layout, m, n, k, 1);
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

// Pairs wherever the instructions exist, whoever made the CPU.
class PairedProducts : public testing::Test {
 protected:
  void SetUp() override { pairing_pays() = true; }
  void TearDown() override { pairing_pays() = usual_; }

  // Each element must be as near as `tolerance` times the root of its terms' summed squares.
  void check(const std::vector<float>& a, const std::vector<float>& b, double tolerance) {
    const Balanced w(b, kDepth, kColumns);
    std::vector<float> y(kRows * kColumns);
    with_context(1, [&](Context& host) {
      packed_matmul(host, {.rows = kRows,
                           .columns = kColumns,
                           .depth = kDepth,
                           .a = {a.data(), {kDepth, 1}},
                           .b = w.panels.data(),
                           .balance = w.balance.data(),
                           .y = y.data()});
    });
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      double sum = 0, squares = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double term = double{a[i / kColumns * kDepth + k]} * b[k * kColumns + i % kColumns];
        sum += term;
        squares += term * term;
      }
      if (std::isfinite(sum)) {
        ASSERT_NEAR(y[i], sum, tolerance * std::sqrt(squares)) << "at " << i;
      } else {
        ASSERT_TRUE(std::isnan(sum) ? std::isnan(y[i]) : y[i] == sum) << "at " << i;
      }
    }
  }

  static constexpr int64_t kRows = 20;
  static constexpr int64_t kDepth = 500;
  static constexpr int64_t kColumns = 96;
  std::vector<float> a_ = random_floats(kRows * kDepth);
  std::vector<float> b_ = random_floats(kDepth * kColumns);

 private:
  bool usual_ = pairing_pays();
};

TEST_F(PairedProducts, EveryTileShape) {
  for (int m = 11; m <= 25; ++m) {
    for (const int n : {48, 64, 83, 112}) {
      for (const int k : {5, 48, 49, 101}) check_matmul(Layout::kBalanced, m, n, k, 1);
    }
  }
  check_matmul(Layout::kBalanced, 401, 150, 33, 3);
  check_matmul(Layout::kBalanced, 30, 200, 3100, 2);
}

TEST_F(PairedProducts, RowsAndColumnsOfAnySizeKeepTheirAccuracy) {
  for (int64_t i = 0; i < std::ssize(a_); ++i)
    a_[i] = std::ldexp(std::abs(a_[i]), static_cast<int>(i / kDepth * 3 - 30));
  for (int64_t i = 0; i < std::ssize(b_); ++i)
    b_[i] = std::ldexp(b_[i], static_cast<int>(i % kColumns / 2 - 24));
  std::fill_n(&a_[3 * kDepth], kDepth, 0.0f);
  check(a_, b_, 1e-5);
}

TEST_F(PairedProducts, LargeValuesWithSmallWeightsDoNotSwampTheRest) {
  for (int64_t row = 0; row < kRows; ++row) a_[row * kDepth] *= 1e6f;
  for (int64_t n = 0; n < kColumns; ++n) b_[n] *= 1e-6f;
  check(a_, b_, 1e-5);
}

TEST_F(PairedProducts, ExtremeValuesGiveWhatAPlainProductDoes) {
  for (const float value : {INFINITY, NAN, 3e38f, 1e-30f}) {
    std::fill_n(&a_[7 * kDepth], kDepth, 0.0f);
    a_[7 * kDepth + 1] = value;
    check(a_, b_, 1e-5);
  }
}

TEST_P(MatMulKernels, BalancedWeights) {
  for (const int m : {1, 7, 30}) {
    for (const int n : {5, 64, 77}) check_matmul(Layout::kBalanced, m, n, 37, 1);
  }
  check_matmul(Layout::kBalanced, 9, 70, 2101, 2);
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
