// The operators outside the standard that skl2onnx writes: for text, hashing and distances.

#include <algorithm>

#include "compiler/frontend/extensions.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/operators/formulas.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/regex_compiler.h"
#include "compiler/frontend/tables.h"
#include "compiler/frontend/text.h"
#include "compiler/support/strings.h"

namespace onnxc::frontend {
namespace {

// No schema has checked these nodes.
Tensor typed_input(Op& op, int position, int count, const std::vector<Type>& types) {
  if (op.input_count() != count) refuse("it has {} inputs, expected {}", op.input_count(), count);
  const Tensor x = op.input(position);
  if (!x || x->is_sequence || std::ranges::count(types, x.type()) == 0) {
    refuse("input {} is not a tensor of {}", position,
           join(types, " or ", [](Type type) { return text("{}", type); }));
  }
  return x;
}

void tokenizer(Op& op) {
  const Tensor x = typed_input(op, 0, 1, {kString});
  std::vector<std::string> patterns = op.strings("separators");
  bool separates = !patterns.empty();
  if (separates == op.has("tokenexp")) refuse("exactly one of separators and tokenexp must be set");
  if (!separates) patterns = {op.string("tokenexp")};
  if (patterns == std::vector<std::string>{separates ? "" : "."}) {
    patterns = {"(?s)."};
    separates = false;
  }
  constexpr size_t kMostSeparators = 1000;  // the kernel recurses once for each
  if (patterns.size() > kMostSeparators) refuse("it has more than {} separators", kMostSeparators);
  std::vector<RegexStep> steps;
  std::vector<int64_t> bounds = {0};
  for (const std::string& pattern : patterns) {
    std::ranges::copy(compile_regex(pattern), std::back_inserter(steps));
    bounds.push_back(std::ssize(steps));
  }
  const int64_t least_letters = op.integer("mincharnum");
  if (least_letters < 1) refuse("mincharnum is {}, expected at least 1", least_letters);

  const auto start_call = [&](const char* kernel) {
    CallBuilder call = string_call(kernel);
    call.input("input", x).scalar("count", x.count()).input("steps", table_of_steps(steps));
    call.input("bounds", table_of(bounds)).scalar("patterns", std::ssize(patterns));
    call.flag("separates", separates).scalar("least_letters", least_letters);
    return call.flag("marks", op.flag("mark"));
  };
  CallBuilder counting = start_call("count_tokens");
  const Expr width = counting.scalar_output("most", new_size("tokens"));
  counting.finish();

  CallBuilder writing = start_call("write_tokens");
  writing.input("padding", table_of(std::vector{op.string("pad_value")})).scalar("width", width);
  op.set_output(writing.output("output", kString, joined(x.shape(), {width})));
  writing.finish();
}

void murmur_hash(Op& op) {
  const Tensor x =
      typed_input(op, 0, 1, {kString, kInt32, kUInt32, kInt64, kUInt64, kFloat32, kFloat64});
  const Type bits = x.type() == kString ? kString : bit_width(x.type()) == 32 ? kUInt32 : kUInt64;
  CallBuilder call("lookup", "murmur_hash", {bits});
  call.input("x", map(x, bits, [&](Expr key) { return bit_cast(key, bits); }));
  call.scalar("count", x.count()).scalar("seed", op.integer_or("seed", 0));
  const Tensor hashes = call.output("hashes", kUInt32, x.shape());
  call.host_only("keys are hashed on the host").finish();
  op.set_output(op.integer_or("positive", 1) == 1 ? hashes : cast(hashes, kInt32));
}

void pairwise_distances(Op& op) {
  const Tensor a = typed_input(op, 0, 2, {kFloat32, kFloat64});
  const Tensor b = typed_input(op, 1, 2, {a.type()});
  require_rank(a, 2, "A");
  require_rank(b, 2, "B");
  const Expr features = require_equal(b.dim(1), a.dim(1), "the number of columns of B");
  const bool takes_root =
      op.has("metric") && read_choice(op, "metric", {"sqeuclidean", "euclidean"}) == 1;
  op.set_output(compute({a.dim(0), b.dim(0)}, a.type(), [&](const Index& i) {
    const Expr total =
        sum({features}, [&](const Index& k) { return square(a(i[0], k[0]) - b(i[1], k[0])); });
    return takes_root ? sqrt(total) : total;
  }));
}

const Family kScikitLearn([](KernelTable& table) {
  table.add("CDist", {1}, pairwise_distances, kMicrosoftDomain);
  table.add("MurmurHash3", {1}, murmur_hash, kMicrosoftDomain);
  table.add("Tokenizer", {1}, tokenizer, kMicrosoftDomain);
});

}  // namespace
}  // namespace onnxc::frontend
