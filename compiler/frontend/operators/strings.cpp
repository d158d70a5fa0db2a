#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"
#include "compiler/frontend/regex_compiler.h"
#include "compiler/frontend/tables.h"
#include "compiler/frontend/text.h"

namespace onnxc::frontend {
namespace {

void string_concat(Op& op) {
  const Shape shape = broadcast_shapes({op.input(0).shape(), op.input(1).shape()});
  CallBuilder call = string_call("concatenate_strings");
  call.input("front", broadcast_to(op.input(0), shape));
  call.input("back", broadcast_to(op.input(1), shape)).scalar("count", product(shape));
  op.set_output(call.output("output", kString, shape));
  call.finish();
}

void string_split(Op& op) {
  const Tensor x = op.input(0);
  const Tensor delimiter = table_of(std::vector{op.has("delimiter") ? op.string("delimiter") : ""});
  const auto start_call = [&](const char* kernel) {
    CallBuilder call = string_call(kernel);
    call.input("input", x).scalar("count", x.count()).input("delimiter", delimiter);
    return call.scalar("max_splits", op.integer_or("maxsplit", -1));
  };
  CallBuilder counting = start_call("count_substrings");
  op.set_output(1, counting.output("counts", kInt64, x.shape()));
  const Expr width = counting.scalar_output("most", new_size("substrings"));
  counting.finish();

  CallBuilder splitting = start_call("split_strings");
  splitting.scalar("width", width);
  op.set_output(0, splitting.output("output", kString, inserted(x.shape(), x.rank(), width)));
  splitting.finish();
}

// Turkish and Azerbaijani keep the dot of an i, or its absence, in either case.
Tensor change_case(Tensor x, bool to_upper, bool keeps_dots) {
  constexpr int32_t kDottedCapital = 0x130;
  constexpr int32_t kDotlessSmall = 0x131;
  std::vector<int32_t> from;
  std::vector<int32_t> to;
  for (const auto& [point, changed] : case_changes(to_upper)) {
    from.push_back(point);
    const bool is_special = keeps_dots && (point == 'i' || point == 'I');
    to.push_back(!is_special ? changed : to_upper ? kDottedCapital : kDotlessSmall);
  }
  CallBuilder call = string_call("replace_letters");
  call.input("input", x).scalar("count", x.count());
  call.input("from", table_of(kInt32, from)).input("to", table_of(kInt32, to));
  const Tensor changed =
      call.scalar("letters", std::ssize(from)).output("output", kString, x.shape());
  call.finish();
  return changed;
}

// The strings that are not stop words, or one empty string if there are none.
Tensor drop_stop_words(Tensor x, Tensor stop_words, bool is_case_sensitive, bool keeps_dots) {
  CallBuilder call = string_call("drop_stop_words");
  const auto compared = [&](Tensor words) {
    return is_case_sensitive ? words : change_case(words, /*to_upper=*/false, keeps_dots);
  };
  call.input("input", x).input("compared", compared(x)).scalar("count", x.count());
  call.input("stop_words", compared(stop_words)).scalar("stop_word_count", stop_words.count());
  const Tensor kept = call.output("output", kString, {max(x.count(), 1)});
  const Expr count = call.scalar_output("kept", new_size("kept"));
  call.finish();
  return slice(kept, 0, 0, count);
}

void string_normalizer(Op& op) {
  const std::string locale = op.has("locale") ? op.string("locale") : "";
  const bool keeps_dots = locale.starts_with("tr") || locale.starts_with("az");
  Tensor x = op.input(0);
  const bool is_row = x.rank() == 2;
  require_shape(x, is_row ? Shape{1, x.dim(1)} : Shape{x.count()}, "X");
  x = drop_stop_words(x, table_of(op.strings("stopwords")), op.flag("is_case_sensitive"),
                      keeps_dots);
  const int action = read_choice(op, "case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != 0) x = change_case(x, /*to_upper=*/action == 2, keeps_dots);
  op.set_output(is_row ? reshape(x, {1, x.dim(0)}) : x);
}

void regex_full_match(Op& op) {
  const Tensor steps = table_of_steps(compile_regex(op.string("pattern")));
  const Tensor x = op.input(0);
  CallBuilder call = string_call("match_regex");
  call.input("input", x).scalar("count", x.count()).input("steps", steps);
  op.set_output(call.scalar("step_count", steps.dim(0)).output("matches", kBool, x.shape()));
  call.finish();
}

const Family kStrings([](KernelTable& table) {
  table.add("StringConcat", {20}, string_concat);
  table.add("StringSplit", {20}, string_split);
  table.add("StringNormalizer", {10}, string_normalizer);
  table.add("RegexFullMatch", {20}, regex_full_match);
});

}  // namespace
}  // namespace onnxc::frontend
