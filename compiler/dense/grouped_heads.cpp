// Exporters write grouped-query attention by repeating each head of keys and values. The query
// heads that share one become more queries of that head instead, so the cache is read once and not
// copied.

#include <algorithm>

#include "compiler/dense/neighbours.h"
#include "compiler/ir/patterns.h"
#include "compiler/passes/passes.h"

namespace onnxc::dense {

using namespace ir;

namespace {

constexpr int64_t kMaxGroup = 128;

// One head of each `group` in a row, if those are equal; else null.
Tensor distinct_heads(Tensor x, int64_t group) {
  const Shape shape = with(x.shape(), 1, x.dim(1) / group);
  const Index variables = new_variables(shape);
  const Index index = without_unit_loops(variables);
  const Expr member = new_variable(group);
  const Expr element = looked_through(x(with(index, 1, index[1] * group + member)), member);
  if (depends_on(element, member)) return {};
  return compute(shape, x.type(),
                 [&](const Index& i) { return substitute(element, variables, i); });
}

// The bias stays one formula, so that it is stored only along the axes where it varies.
Tensor folded_bias(Tensor bias, const Shape& shape) {
  const Compute* formula = compute_of(bias.value());
  if (!formula) return reshape(bias, shape);
  const Expr group = bias.dim(1) / shape[1];
  const Expr queries = bias.dim(2);
  return compute(shape, bias.type(), [&](const Index& i) {
    return element_at(*formula, {i[0], i[1] * group + i[2] / queries, i[2] % queries, i[3]});
  });
}

}  // namespace

void share_repeated_heads(Program& program) {
  replace_nodes(program.body, [](Node& node) {
    const auto attention = as_attention(node);
    if (!attention) return false;
    const Tensor q = attention->q;
    const int64_t heads = q.dim(1).as_integer().value_or(1);
    for (int64_t group = std::min(heads, kMaxGroup); group > 1; --group) {
      Attention folded = *attention;
      folded.k = heads % group == 0 ? distinct_heads(folded.k, group) : Tensor();
      folded.v = folded.k ? distinct_heads(folded.v, group) : Tensor();
      if (!folded.v) continue;
      folded.q = reshape(q, {q.dim(0), heads / group, group * q.dim(2), q.dim(3)});
      if (folded.bias) {
        folded.bias = folded_bias(folded.bias, with(folded.q.shape(), 3, folded.k.dim(2)));
      }
      const Tensor y = build(folded);
      passes::add_origins(*y->producer, node);
      const Shape by_member = {q.dim(0), group, q.dim(2), heads / group, folded.v.dim(3)};
      redefine(results_of(node)[0], transpose(reshape(y, by_member), {0, 2, 3, 1, 4}));
      return true;
    }
    return false;
  });
}

}  // namespace onnxc::dense
