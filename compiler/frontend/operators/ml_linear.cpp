// Linear models and support vector machines.

#include "compiler/dense/dense.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/ml_scores.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/tables.h"

namespace onnxc::frontend {
namespace {

Tensor read_labels(Op& op) { return one_table_of(op, {"classlabels_ints", "classlabels_strings"}); }

Tensor read_table(Op& op, const std::string& name, Expr length) {
  const Tensor table = one_table_of(op, {name});
  require_equal(table.dim(0), length, "the length of " + name);
  return table;
}

Tensor add(Tensor a, Tensor b) {
  return map(a, b, kFloat32, [](Expr x, Expr y) { return x + y; });
}

Tensor affine_scores(Op& op, Expr rows) {
  const Tensor scores = linear_scores(read_samples(op, kFloat32),
                                      attribute_table(op, "coefficients"), rows, "coefficients");
  return op.reals("intercepts").empty() ? scores : add(scores, read_table(op, "intercepts", rows));
}

void set_classes(Op& op, Tensor labels, Tensor votes, Tensor scores) {
  op.set_output(0, labels_at(labels, best_columns(votes)));
  op.set_output(1, transform_scores(scores, read_post_transform(op)));
}

void linear_regressor(Op& op) {
  op.set_output(
      transform_scores(affine_scores(op, op.integer("targets")), read_post_transform(op)));
}

void linear_classifier(Op& op) {
  op.has_no_effect("multi_class");  // says how it was trained; post_transform makes the scores
  const Tensor labels = read_labels(op);
  const bool has_one_row = proven(eq(labels.dim(0), 2)) &&
                           (op.reals("intercepts").size() == 1 ||
                            proven(eq(op.input(0).dim(-1), std::ssize(op.reals("coefficients")))));
  const Tensor scores = has_one_row ? both_classes(affine_scores(op, 1), /*is_probability=*/false)
                                    : affine_scores(op, labels.dim(0));
  set_classes(op, labels, scores, scores);
}

Tensor squared_distances(Tensor samples, Tensor flat_vectors, Expr count) {
  const Expr features = flat_vectors.count() / count;
  require_equal(flat_vectors.count(), count * features, "the length of support_vectors");
  require_equal(samples.dim(1), features, "the number of features");
  const Tensor columns = transpose(reshape(flat_vectors, {count, features}), {1, 0});
  return compute({samples.dim(0), count}, kFloat32, [&](const Index& at) {
    return sum({features},
               [&](const Index& k) { return square(samples(at[0], k[0]) - columns(k[0], at[1])); });
  });
}

// The kernel function of each sample and each of the `count` vectors in attribute `name`.
Tensor kernel_values(Op& op, const std::string& name, Expr count) {
  enum class Kernel { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kernel = read_enum<Kernel>(op, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> parameters = op.reals("kernel_params");
  if (parameters.empty()) parameters.resize(3);
  if (parameters.size() != 3) refuse("kernel_params has {} entries, expected 3", parameters.size());
  const double gamma = parameters[0];
  const double offset = parameters[1];

  const Tensor samples = read_samples(op, kFloat32);
  const Tensor vectors = one_table_of(op, {name});
  const bool is_linear = kernel == Kernel::kLinear || name == "coefficients";
  if (!is_linear && kernel == Kernel::kRadial) {
    return map(squared_distances(samples, vectors, count), kFloat32,
               [&](Expr distance) { return exp(distance * -gamma); });
  }
  const Tensor products = linear_scores(samples, vectors, count, name);
  if (is_linear) return products;
  return map(products, kFloat32, [&](Expr product) {
    const Expr scaled = product * gamma + offset;
    return kernel == Kernel::kSigmoid ? tanh(scaled) : power(scaled, parameters[2]);
  });
}

void svm_regressor(Op& op) {
  const int64_t count = op.integer("n_supports");
  if (count < 0) refuse("n_supports is {}", count);
  op.has_no_effect("support_vectors");  // when there are none
  Tensor score = count == 0 ? kernel_values(op, "coefficients", 1)
                            : linear_scores(kernel_values(op, "support_vectors", count),
                                            attribute_table(op, "coefficients"), 1, "coefficients");
  score = add(score, read_table(op, "rho", 1));
  if (op.flag("one_class")) {
    score = map(score, kFloat32, [](Expr value) { return select(value > 0.0, 1.0, -1.0); });
  }
  op.set_output(transform_scores(score, read_post_transform(op)));
}

// One column for each pair of classes i < j, positive where i wins. A vector of class i has a
// coefficient against every other class.
Tensor pair_decisions(Op& op, const std::vector<int64_t>& vectors_per_class) {
  const int64_t classes = std::ssize(vectors_per_class);
  Exprs starts = {0};
  for (const int64_t count : vectors_per_class) {
    starts.push_back(starts.back() + as_size(count, "an entry of vectors_per_class"));
  }
  const Expr total = starts.back();
  const Tensor coefficients =
      reshape(read_table(op, "coefficients", total * (classes - 1)), {classes - 1, total});
  const Tensor rho = read_table(op, "rho", classes * (classes - 1) / 2);
  const Tensor kernels = kernel_values(op, "support_vectors", total);
  Tensors parts;
  std::vector<int64_t> first_columns;
  std::vector<int64_t> second_columns;
  for (int64_t i = 0; i < classes; ++i) {
    const Tensor weights = slice(coefficients, 1, starts[i], vectors_per_class[i]);
    parts.push_back(dense::matmul(slice(kernels, 1, starts[i], vectors_per_class[i]),
                                  transpose(weights, {1, 0})));
    for (int64_t j = i + 1; j < classes; ++j) {
      first_columns.push_back(i * (classes - 1) + j - 1);
      second_columns.push_back(j * (classes - 1) + i);
    }
  }
  const Tensor sums = concat(parts, 1);
  const Tensor first = table_of(first_columns);
  const Tensor second = table_of(second_columns);
  return compute({kernels.dim(0), rho.dim(0)}, kFloat32, [&](const Index& at) {
    return sums(at[0], first(at[1])) + sums(at[0], second(at[1])) + rho(at[1]);
  });
}

// The column of the pair i < j.
Expr pair_column(Expr i, Expr j, Expr classes) { return i * (2 * classes - i - 3) / 2 + j - 1; }

Tensor count_votes(Tensor decisions, Expr classes) {
  return compute({decisions.dim(0), classes}, kInt32, [&](const Index& at) {
    return sum({classes - 1}, [&](const Index& rival) {
      const Expr is_first = at[1] <= rival[0];
      const Expr column = select(is_first, pair_column(at[1], rival[0] + 1, classes),
                                 pair_column(rival[0], at[1], classes));
      return cast(eq(decisions(at[0], column) > 0.0, is_first), kInt32);
    });
  });
}

Tensor class_probabilities(Op& op, Tensor decisions, Expr classes) {
  constexpr double kLeast = 1e-7;
  const Tensors operands = {decisions, read_table(op, "prob_a", decisions.dim(1)),
                            read_table(op, "prob_b", decisions.dim(1))};
  const Tensor pairwise = map(operands, kFloat32, [](const Exprs& x) {
    return clamp(sigmoid(-(x[0] * x[1] + x[2])), kLeast, 1 - kLeast);
  });
  CallBuilder call("pairwise_coupling", "couple_pairs");
  call.input("pairwise", pairwise).scalar("samples", pairwise.dim(0)).scalar("classes", classes);
  const Tensor probabilities = call.output("probabilities", kFloat32, {pairwise.dim(0), classes});
  call.host_only("coupling a classifier's probabilities is iterative").finish();
  return probabilities;
}

void svm_classifier(Op& op) {
  const Tensor labels = read_labels(op);
  const Expr classes = labels.dim(0);
  const std::vector<int64_t> vectors_per_class = op.integers("vectors_per_class");
  const bool has_probabilities = !op.reals("prob_a").empty() || !op.reals("prob_b").empty();
  if (op.reals("support_vectors").empty()) {
    const Tensor rho = slice(one_table_of(op, {"rho"}), 0, 0, 1);
    const Tensor scores = add(kernel_values(op, "coefficients", classes), rho);
    return set_classes(op, labels, scores, scores);
  }
  require_equal(std::ssize(vectors_per_class), classes, "the length of vectors_per_class");
  require(classes >= 2, "it has one class");
  const Tensor decisions = pair_decisions(op, vectors_per_class);
  Tensor scores = decisions;
  if (has_probabilities) {
    scores = class_probabilities(op, decisions, classes);
  } else if (proven(eq(classes, 2))) {
    scores = both_classes(decisions, /*is_probability=*/false);
  }
  set_classes(op, labels, count_votes(decisions, classes), scores);
}

const Family kLinearModels([](KernelTable& table) {
  table.add("LinearClassifier", {1}, linear_classifier, kMlDomain);
  table.add("LinearRegressor", {1}, linear_regressor, kMlDomain);
  table.add("SVMClassifier", {1}, svm_classifier, kMlDomain);
  table.add("SVMRegressor", {1}, svm_regressor, kMlDomain);
});

}  // namespace
}  // namespace onnxc::frontend
