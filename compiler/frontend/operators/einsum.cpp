#include <algorithm>
#include <map>

#include "compiler/dense/dense.h"
#include "compiler/frontend/kernel_table.h"

namespace onnxc::frontend {
namespace {

// A letter's character code; the axes of an ellipsis count back from -1, so that they line up.
using Labels = std::vector<int>;

bool contains(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels merged(Labels labels, const Labels& more) {
  for (const int label : more) {
    if (!contains(labels, label)) labels.push_back(label);
  }
  return labels;
}

Labels except(Labels labels, const Labels& unwanted) {
  std::erase_if(labels, [&](int label) { return contains(unwanted, label); });
  return labels;
}

Labels shared(const Labels& a, const Labels& b) { return except(a, except(a, b)); }

Labels parse_term(std::string term, int ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  Labels labels;
  for (const char letter : term) {
    if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z')) {
      refuse("the equation's term '{}' is not made of letters and one ellipsis", term);
    }
    labels.push_back(letter);
  }
  for (int k = 1; dots != std::string::npos && k <= ellipsis_rank; ++k) {
    labels.insert(labels.begin() + static_cast<int64_t>(dots), -k);
  }
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Equation parse_equation(std::string equation, const Tensors& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ',';
  if (std::ranges::count(left, ',') != std::ssize(operands)) {
    refuse("the equation has {} terms for {} inputs", std::ranges::count(left, ','),
           operands.size());
  }
  Equation parsed;
  std::map<int, int> counts;
  size_t begin = 0;
  for (const Tensor operand : operands) {
    const std::string term = left.substr(begin, left.find(',', begin) - begin);
    begin += term.size() + 1;
    const Labels labels = parse_term(term, operand.rank() + 3 - static_cast<int>(term.size()));
    if (std::ssize(labels) != operand.rank()) {
      refuse("the equation's term '{}' does not fit an input of rank {}", term, operand.rank());
    }
    for (const int label : labels) ++counts[label];
    parsed.inputs.push_back(labels);
  }
  if (arrow == std::string::npos) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) parsed.output.push_back(label);
    }
    return parsed;
  }
  const int ellipsis_rank = counts.empty() ? 0 : -counts.begin()->first;
  parsed.output = parse_term(equation.substr(arrow + 2), ellipsis_rank);
  for (const int label : parsed.output) {
    if (!counts.contains(label) || std::ranges::count(parsed.output, label) > 1) {
      refuse("the output's label '{}' is repeated or in no input", static_cast<char>(label));
    }
  }
  return parsed;
}

struct Factor {
  Tensor tensor;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(const std::vector<Factor>& factors) {
    for (const auto& [tensor, labels] : factors) {
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        Expr& size = sizes_[labels[axis]];
        size = size ? broadcast_shapes({{size}, {tensor.dim(axis)}})[0] : tensor.dim(axis);
      }
    }
  }

  // The product of the factors with axes `kept`, summed over their other labels.
  Tensor arrange(const std::vector<Factor>& factors, const Labels& kept) const {
    Labels all = kept;
    for (const Factor& factor : factors) all = merged(all, factor.labels);
    const auto term = [&](const Index& position) {
      Expr result;
      for (const auto& [tensor, labels] : factors) {
        Index index;
        for (const int label : labels) {
          index.push_back(position[std::ranges::find(all, label) - all.begin()]);
        }
        const Expr element = broadcast_load(tensor, index, shape_of(labels));
        result = result ? result * element : element;
      }
      return result;
    };
    return compute(shape_of(kept), factors[0].tensor.type(), [&](const Index& i) {
      if (all == kept) return term(i);
      return sum(shape_of(except(all, kept)), [&](const Index& j) { return term(joined(i, j)); });
    });
  }

  // a times b, summed over the labels that are not `needed` later.
  Factor multiply(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels batch = shared(shared(needed, a.labels), b.labels);
    const Labels rows = except(shared(merged({}, a.labels), needed), batch);
    const Labels columns = except(shared(merged({}, b.labels), needed), batch);
    const Labels depth = except(shared(merged({}, a.labels), b.labels), batch);
    const Labels result = merged(merged(batch, rows), columns);
    if (depth.empty()) return {arrange({a, b}, result), result};
    const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
      return reshape(arrange({factor}, merged(merged(batch, down), across)),
                     {count_of(batch), count_of(down), count_of(across)});
    };
    const Tensor left = matrices(a, rows, depth);
    return {reshape(dense::matmul(left, matrices(b, depth, columns)), shape_of(result)), result};
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }
  Expr count_of(const Labels& labels) const { return product(shape_of(labels)); }

  std::map<int, Expr> sizes_;
};

void einsum(Op& op) {
  const Tensors operands = op.inputs();
  const Equation equation = parse_equation(op.string("equation"), operands);
  std::vector<Factor> factors;
  for (size_t k = 0; k < operands.size(); ++k) {
    factors.push_back({widen(operands[k]), equation.inputs[k]});
  }
  const Contraction contraction(factors);
  Factor result = factors[0];
  for (size_t k = 1; k < factors.size(); ++k) {
    Labels needed = equation.output;
    for (size_t later = k + 1; later < factors.size(); ++later) {
      needed = merged(needed, factors[later].labels);
    }
    result = contraction.multiply(result, factors[k], needed);
  }
  op.set_output(cast(contraction.arrange({result}, equation.output), operands[0].type()));
}

const Family kEinsum([](KernelTable& table) { table.add("Einsum", {12}, einsum); });

}  // namespace
}  // namespace onnxc::frontend
