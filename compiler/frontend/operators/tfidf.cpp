#include <algorithm>
#include <map>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/tables.h"

namespace onnxc::frontend {
namespace {

// Numbers each token by its last position in the pool, as find_keys() does.
template <class Token>
std::vector<int64_t> number_tokens(const std::vector<Token>& pool) {
  std::map<Token, int64_t> last;
  for (int64_t k = 0; k < std::ssize(pool); ++k) last[pool[k]] = k;
  std::vector<int64_t> numbers;
  for (const Token& token : pool) numbers.push_back(last[token]);
  return numbers;
}

// The pool's n-grams as a prefix tree, whose root is node 0.
struct NgramTree {
  std::map<std::pair<int64_t, int64_t>, int64_t> children;  // by node and token
  std::vector<int64_t> columns = {-1};                      // of the n-gram that ends at each node

  void add(std::span<const int64_t> tokens, int64_t column) {
    int64_t node = 0;
    for (const int64_t token : tokens) {
      const auto [child, is_new] = children.try_emplace({node, token}, std::ssize(columns));
      if (is_new) columns.push_back(-1);
      node = child->second;
    }
    columns[node] = column;
  }
};

NgramTree read_ngrams(Op& op, const std::vector<int64_t>& pool,
                      const std::vector<int64_t>& columns) {
  std::vector<int64_t> starts = op.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (!std::ranges::is_sorted(starts) || starts.front() < 0) {
    refuse("ngram_counts must be rising positions in the pool");
  }
  NgramTree tree;
  size_t count = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0) {
      refuse("the pool does not hold a whole number of {}-grams", length);
    }
    for (int64_t start = starts[length - 1]; start < starts[length]; start += length) {
      if (count == columns.size()) refuse("ngram_indexes has fewer entries than there are n-grams");
      tree.add(std::span(pool).subspan(start, length), columns[count++]);
    }
  }
  return tree;
}

Tensor count_ngrams(Op& op, Tensor tokens, const NgramTree& tree, Expr width) {
  const int64_t shortest = op.integer("min_gram_length");
  const int64_t longest = op.integer("max_gram_length");
  const int64_t skips = op.integer("max_skip_count");
  if (shortest < 1 || longest < shortest || skips < 0) {
    refuse("n-grams of {} to {} tokens with {} skips cannot be", shortest, longest, skips);
  }
  std::vector<int64_t> edges;
  for (const auto& [from, child] : tree.children) {
    edges.insert(edges.end(), {from.first, from.second, child, tree.columns[child]});
  }
  const int axis = tokens.rank() - 1;
  CallBuilder call("lookup", "count_ngrams");
  call.input("tokens", tokens).scalar("rows", product(without(tokens.shape(), axis)));
  call.scalar("length", tokens.dim(axis));
  call.input("edges", table_of(edges)).scalar("edge_count", std::ssize(tree.children));
  call.scalar("shortest", shortest).scalar("longest", longest).scalar("max_skip", skips);
  const Tensor counts =
      call.scalar("width", width).output("counts", kFloat32, with(tokens.shape(), axis, width));
  call.host_only("n-grams are counted on the host").finish();
  return counts;
}

void tfidf_vectorizer(Op& op) {
  enum class Mode { kTf, kIdf, kTfIdf };
  const Tensor x = op.input(0);
  if (x.rank() != 1) require_rank(x, 2, "X");
  const std::vector<int64_t> columns = op.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) > INT32_MAX) {
    refuse("ngram_indexes must hold positions in the output");
  }
  const Expr width = std::ranges::max(columns) + 1;
  const Tensor pool = one_table_of(op, {"pool_int64s", "pool_strings"});
  const NgramTree tree =
      read_ngrams(op,
                  pool.type() == kString ? number_tokens(op.strings("pool_strings"))
                                         : number_tokens(op.integers("pool_int64s")),
                  columns);
  Tensor counts = count_ngrams(op, find_keys(x, pool), tree, width);

  const auto mode = read_enum<Mode>(op, "mode", {"TF", "IDF", "TFIDF"});
  if (mode == Mode::kIdf)
    counts = map(counts, kFloat32, [](Expr count) { return min(count, 1.0); });
  const Tensor weights = attribute_table(op, "weights");
  if (mode == Mode::kTf || !weights) return op.set_output(counts);
  require_equal(weights.dim(0), std::ssize(columns), "the length of weights");
  const Tensor column_of = table_of(columns);
  const Tensor by_column =
      scatter(full({width}, kFloat32, 0.0), weights.shape(),
              [&](const Index& k) { return Write{{column_of(k)}, weights(k)}; });
  op.set_output(map(counts, by_column, kFloat32, [](Expr a, Expr b) { return a * b; }));
}

const Family kTfIdf([](KernelTable& table) {
  table.add("TfIdfVectorizer", {9}, tfidf_vectorizer);
});

}  // namespace
}  // namespace onnxc::frontend
