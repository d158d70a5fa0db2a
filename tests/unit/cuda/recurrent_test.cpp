// The kernels' sharing of work, against plain loops. tests/cases checks the equations themselves.

#include "onnxc/cuda/recurrent.cuh"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "device_test.h"

namespace onnxc::cuda {
namespace {

#include "onnxc/recurrence_cells.h"

ONNXC_ON_EACH_PATH(GpuRecurrence);

struct Sizes {
  int64_t steps;
  int64_t batch;
  int64_t hidden;
  int64_t directions = 1;
  bool plain = true;
  bool has_huge_state = false;
};

template <class T>
Recurrence<T> layer_of(Cell cell, const Sizes& sizes) {
  using enum Activation;
  return {.cell = cell,
          .steps = sizes.steps,
          .batch = sizes.batch,
          .hidden = sizes.hidden,
          .directions = sizes.directions,
          .plain = sizes.plain,
          .clip = 0.75,
          .activations = {kSigmoid, kSoftsign, kTanh, kHardSigmoid, kTanh, kSoftsign},
          .alphas = {0, 0, 0, 0.25},
          .betas = {0, 0, 0, 0.5},
          .where = "the layer"};
}

template <class T, Cell kCell>
class Problem {
 public:
  explicit Problem(const Sizes& sizes)
      : sizes_(sizes),
        layer_(layer_of<double>(kCell, sizes)),
        columns_(layer_.panel_at(layer_.directions, 0)),
        projected_(random_numbers<T>(sizes.steps * sizes.batch * columns_)),
        weights_(random_numbers<T>(columns_ * layer_.padded(), 1 / std::sqrt(sizes.hidden))),
        unit_weights_(random_numbers<T>(columns_)),
        initial_h_(random_numbers<T>(layer_.state_at(layer_.directions, 0))),
        initial_c_(random_numbers<T>(std::ssize(initial_h_))),
        y_(sizes.steps * initial_h_.size()),
        y_h_(initial_h_.size()),
        y_c_(initial_h_.size()) {
    layer_.unit_weights = &layer_.clip;  // only whether there are any
    if (sizes.has_huge_state) {
      initial_h_[0] = -FLT_MAX;
      weights_[0] = 0;
    }
    for (int64_t entry = 0; entry < sizes.batch; ++entry) {
      lengths_.push_back(static_cast<int32_t>(sizes.steps - entry % (sizes.steps + 1)));
      for (int direction = 0; direction < sizes.directions; ++direction) solve(direction, entry);
    }
  }

  std::vector<int32_t>& lengths() { return lengths_; }

  // Returns the run's error.
  std::string check(OperandRounding rounding = OperandRounding::kNone) const {
    const double tolerance =
        64 * rounding_error<T>() +
        (rounding == OperandRounding::kNone ? 0 : 4 * rounding_error<Float16>());
    return run_on_device([&](Context& device) {
      const DeviceArray<T> inputs[] = {
          DeviceArray(device, projected_), DeviceArray(device, weights_),
          DeviceArray(device, unit_weights_), DeviceArray(device, initial_h_),
          DeviceArray(device, initial_c_)};
      const DeviceArray lengths(device, lengths_);
      const DeviceArray<T> y(device, std::ssize(y_));
      const DeviceArray<T> y_h(device, std::ssize(y_h_));
      const DeviceArray<T> y_c(device, std::ssize(y_c_));
      Recurrence<T> layer = layer_of<T>(kCell, sizes_);
      layer.rounding = rounding;
      layer.projected = inputs[0].data();
      layer.weights = inputs[1].data();
      layer.unit_weights = inputs[2].data();
      layer.lengths = lengths.data();
      layer.initial_h = inputs[3].data();
      layer.initial_c = inputs[4].data();
      layer.y = y.data();
      layer.y_h = y_h.data();
      layer.y_c = y_c.data();
      recur(device, layer);
      EXPECT_TRUE(y.is_near(y_, tolerance));
      EXPECT_TRUE(y_h.is_near(y_h_, tolerance));
      EXPECT_TRUE(kCell != Cell::kLstm || y_c.is_near(y_c_, tolerance));
    });
  }

 private:
  using Units = std::vector<Unit<ScalarMath<double>>>;

  template <int kPhase>
  std::vector<double> run_phase(int direction, int64_t row, const std::vector<double>& factors,
                                Units& units) const {
    std::vector<double> results;
    for (int64_t n = 0; n < layer_.hidden; ++n) {
      const int64_t panel = layer_.panel_at(direction, n / kPanelUnits);
      for (int64_t gate = 0; gate < gate_count(kCell); ++gate) {
        const int64_t column = panel + gate * kPanelUnits;
        units[n].projected[gate] = projected_[row + column + n % kPanelUnits];
        units[n].weights[gate] = unit_weights_[column + n % kPanelUnits];
        if (gate < first_gate(kPhase)) continue;
        double sum = 0;
        const T* weight = &weights_[column * layer_.padded() + n % kPanelUnits];
        for (const double factor : factors)
          sum += factor * *std::exchange(weight, weight + kPanelUnits);
        units[n].sums[gate - first_gate(kPhase)] = sum;
      }
      results.push_back(advance<kCell, kPhase>(layer_, direction, units[n]));
    }
    return results;
  }

  void solve(int direction, int64_t entry) {
    if (lengths_[entry] == 0) return;
    const int64_t at = layer_.state_at(direction, entry);
    std::vector<double> hidden(&initial_h_[at], &initial_h_[at] + layer_.hidden);
    Units units(layer_.hidden);
    for (int64_t n = 0; n < layer_.hidden; ++n) units[n].memory = initial_c_[at + n];
    for (int64_t step = 0; step < lengths_[entry]; ++step) {
      const int64_t time = direction == 0 ? step : lengths_[entry] - 1 - step;
      const int64_t row = layer_.projected_at(time, entry);
      for (int64_t n = 0; n < layer_.hidden; ++n) units[n].hidden = hidden[n];
      hidden = run_phase<0>(direction, row, hidden, units);
      if constexpr (phase_count(kCell) == 2) hidden = run_phase<1>(direction, row, hidden, units);
      std::ranges::copy(hidden, &y_[layer_.y_at(time, direction, entry)]);
    }
    std::ranges::copy(hidden, &y_h_[at]);
    for (int64_t n = 0; n < layer_.hidden; ++n) y_c_[at + n] = units[n].memory;
  }

  Sizes sizes_;
  Recurrence<double> layer_;
  int64_t columns_;
  std::vector<T> projected_;
  std::vector<T> weights_;
  std::vector<T> unit_weights_;
  std::vector<T> initial_h_;
  std::vector<T> initial_c_;
  std::vector<int32_t> lengths_;
  std::vector<double> y_;
  std::vector<double> y_h_;
  std::vector<double> y_c_;
};

void check_every_cell(const Sizes& sizes) {
  for (const Cell cell : {Cell::kRnn, Cell::kGru, Cell::kResetGru, Cell::kLstm}) {
    SCOPED_TRACE(testing::Message()
                 << "cell " << static_cast<int>(cell) << ", hidden " << sizes.hidden);
    with_cell(cell, [&]<Cell kCell>() {
      const Problem<float, kCell> problem(sizes);
      for (const OperandRounding rounding :
           {OperandRounding::kNone, OperandRounding::kTf32, OperandRounding::kFloat16}) {
        EXPECT_EQ(problem.check(rounding), "");
      }
      EXPECT_EQ((Problem<double, kCell>(sizes).check()), "");
    });
  }
}

TEST_P(GpuRecurrence, FewEntries) {
  check_every_cell({.steps = 19, .batch = 1, .hidden = 128});
  check_every_cell({.steps = 3, .batch = 4, .hidden = 201, .directions = 2});
}

TEST_P(GpuRecurrence, ABlockForEachEntry) {
  for (const int64_t hidden : {31, 64, 77}) {
    check_every_cell({.steps = 6, .batch = 3, .hidden = hidden, .directions = 2});
  }
}

TEST_P(GpuRecurrence, ManyEntries) {
  check_every_cell({.steps = 5, .batch = 75, .hidden = 100, .directions = 2});
  check_every_cell({.steps = 4, .batch = 11, .hidden = 500});
}

TEST_P(GpuRecurrence, MorePanelsThanMultiprocessors) {
  EXPECT_EQ((Problem<float, Cell::kRnn>({.steps = 3, .batch = 2, .hidden = 1250, .directions = 2})
                 .check()),
            "");
}

TEST_P(GpuRecurrence, ClipsPeepholesAndOtherActivations) {
  check_every_cell({.steps = 4, .batch = 2, .hidden = 5, .directions = 2, .plain = false});
  check_every_cell({.steps = 3, .batch = 3, .hidden = 270, .plain = false});
}

TEST_P(GpuRecurrence, AHugeStateStaysFinite) {
  const Problem<float, Cell::kLstm> problem(
      {.steps = 2, .batch = 11, .hidden = 300, .has_huge_state = true});
  EXPECT_EQ(problem.check(), "");
}

TEST_P(GpuRecurrence, NoStepsOrOne) {
  check_every_cell({.steps = 0, .batch = 2, .hidden = 20});
  check_every_cell({.steps = 1, .batch = 2, .hidden = 300});
}

TEST_P(GpuRecurrence, ABadLengthFailsTheRun) {
  for (const int64_t hidden : {8, 100, 300}) {
    Problem<float, Cell::kLstm> problem({.steps = 3, .batch = 2, .hidden = hidden});
    problem.lengths()[1] = 4;
    EXPECT_NE(problem.check().find("sequence_lens holds 4, expected 0 to 3"), std::string::npos);
  }
}

}  // namespace
}  // namespace onnxc::cuda
