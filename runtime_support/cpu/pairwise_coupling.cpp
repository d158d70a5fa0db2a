#include "onnxc/cpu/pairwise_coupling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

// Wu, Lin and Weng's second method: the probabilities p that sum to 1 and minimise p'Qp. It stops
// where libsvm does, since the models were fitted with that.
namespace onnxc::cpu {
namespace {

constexpr int kMaxRounds = 100;
constexpr float kTolerance = 0.005F;

void fill_matrix(const float* pairwise, int64_t classes, float* q) {
  std::fill_n(q, classes * classes, 0.0F);
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      const float wins = *pairwise++;
      const float loses = 1 - wins;
      q[i * classes + i] += loses * loses;
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * loses;
    }
  }
}

void minimise(const float* q, int64_t classes, float* gradient, float* p) {
  const auto count = static_cast<float>(classes);
  std::fill_n(p, classes, 1 / count);
  for (int round = 0; round < kMaxRounds; ++round) {
    for (int64_t i = 0; i < classes; ++i) {
      gradient[i] = std::inner_product(p, p + classes, q + i * classes, 0.0F);
    }
    float value = std::inner_product(p, p + classes, gradient, 0.0F);
    const auto is_level = [&](float slope) { return std::abs(slope - value) < kTolerance / count; };
    if (std::all_of(gradient, gradient + classes, is_level)) return;
    for (int64_t i = 0; i < classes; ++i) {
      const float* row = q + i * classes;
      const float step = (value - gradient[i]) / row[i];
      const float total = 1 + step;
      p[i] += step;
      value = (value + step * (step * row[i] + 2 * gradient[i])) / (total * total);
      for (int64_t j = 0; j < classes; ++j) {
        gradient[j] = (gradient[j] + step * row[j]) / total;
        p[j] /= total;
      }
    }
  }
}

}  // namespace

void couple_pairs(Context& host, const CouplingParameters& p) {
  auto* q =
      static_cast<float*>(host.workspace(checked_bytes(sizeof(float), {p.classes + 1, p.classes})));
  const int64_t pairs = p.classes * (p.classes - 1) / 2;
  for (int64_t sample = 0; sample < p.samples; ++sample) {
    fill_matrix(p.pairwise + sample * pairs, p.classes, q);
    minimise(q, p.classes, q + p.classes * p.classes, p.probabilities + sample * p.classes);
  }
}

}  // namespace onnxc::cpu
