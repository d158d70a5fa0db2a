#include "onnxc/cpu/lookup.h"

#include <algorithm>
#include <span>
#include <utility>

#include "onnxc/key_order.h"

namespace onnxc::cpu {
namespace {

struct Edge {
  int64_t node;
  int64_t token;
  int64_t child;
  int64_t column;
};

// Counts the n-grams that begin at tokens[0] and take every `step`th token.
void count_from(const NgramParameters& p, std::span<const int64_t> tokens, size_t step,
                float* counts) {
  const std::span edges(reinterpret_cast<const Edge*>(p.edges), p.edge_count);
  const auto source = [](const Edge& edge) { return std::pair(edge.node, edge.token); };
  // A single token is the same n-gram at every step.
  const int64_t shortest = step == 1 ? p.shortest : std::max<int64_t>(p.shortest, 2);
  int64_t node = 0;
  size_t position = 0;
  for (int64_t length = 1; length <= p.longest && position < tokens.size(); ++length) {
    const std::pair wanted(node, tokens[position]);
    const auto edge = std::ranges::lower_bound(edges, wanted, {}, source);
    if (edge == edges.end() || source(*edge) != wanted) return;
    if (length >= shortest && edge->column >= 0) ++counts[edge->column];
    node = edge->child;
    position += step;
  }
}

}  // namespace

template <class T>
void find_keys(Context&, const FindParameters<T>& p) {
  const std::span order(p.order, p.key_count);
  const auto key_at = [&](int64_t position) { return p.keys[position]; };
  for (int64_t k = 0; k < p.count; ++k) {
    const auto after = std::ranges::upper_bound(order, p.x[k], KeyOrder(), key_at);
    const bool found = after != order.begin() && !KeyOrder()(key_at(after[-1]), p.x[k]);
    p.positions[k] = found ? after[-1] : p.key_count;
  }
}

template void find_keys(Context&, const FindParameters<int64_t>&);
template void find_keys(Context&, const FindParameters<double>&);
template void find_keys(Context&, const FindParameters<String>&);

void count_ngrams(Context&, const NgramParameters& p) {
  std::fill_n(p.counts, p.rows * p.width, 0.0F);
  for (int64_t row = 0; row < p.rows; ++row) {
    const std::span tokens(p.tokens + row * p.length, p.length);
    for (int64_t skip = 0; skip <= std::min(p.max_skip, p.length); ++skip) {
      for (int64_t start = 0; start < p.length; ++start) {
        count_from(p, tokens.subspan(start), skip + 1, p.counts + row * p.width);
      }
    }
  }
}

}  // namespace onnxc::cpu
