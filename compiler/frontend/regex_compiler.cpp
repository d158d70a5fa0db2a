#include "compiler/frontend/regex_compiler.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "compiler/frontend/text.h"
#include "compiler/frontend/unicode_categories.h"
#include "onnxc/utf8.h"

namespace onnxc::frontend {
namespace {

using namespace std::string_view_literals;
using Steps = std::vector<RegexStep>;
using Ranges = std::vector<std::pair<int32_t, int32_t>>;  // of code points, with both ends

constexpr int kMaxRepeat = 1000;
constexpr int kMaxGroupDepth = 1000;
constexpr size_t kMaxSteps = 1 << 20;
constexpr int kUnbounded = -1;

// Each is pairs of first and last characters.
std::optional<Ranges> named_class(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kClasses = {
      {"alnum", "09AZaz"},   {"alpha", "AZaz"},    {"ascii", "\0\x7f"sv},
      {"blank", "\t\t  "},   {"digit", "09"},      {"cntrl", "\0\x1f\x7f\x7f"sv},
      {"graph", "!~"},       {"lower", "az"},      {"print", " ~"},
      {"punct", "!/:@[`{~"}, {"space", "\t\r  "},  {"upper", "AZ"},
      {"word", "09AZ__az"},  {"xdigit", "09AFaf"}, {"\\d", "09"},
      {"\\w", "09AZ__az"},   {"\\s", "\t\n\f\r  "}};
  const auto found = kClasses.find(name);
  if (found == kClasses.end()) return std::nullopt;
  Ranges ranges;
  for (size_t k = 0; k < found->second.size(); k += 2) {
    ranges.emplace_back(found->second[k], found->second[k + 1]);
  }
  return ranges;
}

Ranges complement(Ranges ranges) {
  std::ranges::sort(ranges);
  Ranges rest;
  int32_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) rest.emplace_back(next, first - 1);
    next = std::max(next, last + 1);
  }
  if (next <= utf8::kLastCodePoint) rest.emplace_back(next, utf8::kLastCodePoint);
  return rest;
}

Ranges in_either_case(Ranges ranges) {
  static const Ranges kLowered = case_changes(/*to_upper=*/false);
  const auto holds = [&](int32_t point) {
    return std::ranges::any_of(
        ranges, [&](auto range) { return range.first <= point && point <= range.second; });
  };
  Ranges added;
  for (const auto& [upper, lower] : kLowered) {
    if (holds(upper)) added.emplace_back(lower, lower);
    if (holds(lower)) added.emplace_back(upper, upper);
  }
  ranges.insert(ranges.end(), added.begin(), added.end());
  return ranges;
}

int32_t length(const Steps& steps) { return static_cast<int32_t>(steps.size()); }

void extend(Steps& steps, const Steps& more) {
  if (steps.size() + more.size() > kMaxSteps) refuse("its pattern is too large");
  steps.insert(steps.end(), more.begin(), more.end());
}

Steps one_of(const Ranges& ranges) {
  const Ranges merged = complement(complement(ranges));
  Steps steps = {{RegexStep::kOneOf, static_cast<int32_t>(merged.size())}};
  for (const auto& [first, last] : merged) steps.push_back({RegexStep::kRange, first, last});
  return steps;
}

Steps either(const Steps& a, const Steps& b) {
  Steps steps = {{RegexStep::kFork, 1, length(a) + 2}};
  extend(steps, a);
  steps.push_back({RegexStep::kFork, length(b) + 1, length(b) + 1});
  extend(steps, b);
  return steps;
}

Steps repeated(const Steps& body, int least, int most) {
  Steps steps;
  for (int k = 0; k < least; ++k) extend(steps, body);
  const int optional_copies = most == kUnbounded ? (least == 0 ? 1 : 0) : most - least;
  for (int k = 0; k < optional_copies; ++k) {
    steps.push_back({RegexStep::kFork, 1, length(body) + 1});
    extend(steps, body);
  }
  if (most == kUnbounded) steps.push_back({RegexStep::kFork, -length(body), 1});
  return steps;
}

class Parser {
 public:
  explicit Parser(std::string_view pattern) : rest_(pattern) {}

  Steps parse() {
    const Steps steps = alternatives();
    if (!rest_.empty()) refuse("its pattern has an unmatched ')'");
    return steps;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool is_multiline = false;
    bool dot_matches_newline = false;
  };

  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  int32_t take() {
    if (rest_.empty()) refuse("its pattern ends too early");
    const int32_t point = utf8::take(rest_);
    if (point < 0) refuse("its pattern is not valid UTF-8");
    return point;
  }

  std::optional<int> number(int base, size_t most_digits) {
    unsigned value = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - digits.data());
    return static_cast<int>(value);
  }

  Steps alternatives() {
    std::vector<Steps> choices(1);
    while (!rest_.empty() && rest_.front() != ')') {
      if (skip("|")) {
        choices.emplace_back();
      } else {
        extend(choices.back(), repetition());
      }
    }
    // In pairs, so that a long list of words is copied few times.
    for (size_t step = 1; step < choices.size(); step *= 2) {
      for (size_t k = 0; k + step < choices.size(); k += 2 * step) {
        choices[k] = either(choices[k], choices[k + step]);
      }
    }
    return choices.front();
  }

  Steps repetition() {
    if (counts()) refuse("its pattern repeats nothing");
    Steps steps;
    // A repeat after quoted text applies to its last character.
    Steps last = skip("\\Q") ? quoted(steps) : atom();
    if (const auto range = counts()) {
      skip("?");  // laziness does not change whether the whole text matches
      last = repeated(last, range->first, range->second);
    }
    extend(steps, last);
    return steps;
  }

  Steps quoted(Steps& before_last) {
    Steps last;
    while (!rest_.empty() && !skip("\\E"))
      extend(before_last, std::exchange(last, literal(take())));
    return last;
  }

  std::optional<std::pair<int, int>> counts() {
    if (skip("*")) return {{0, kUnbounded}};
    if (skip("+")) return {{1, kUnbounded}};
    if (skip("?")) return {{0, 1}};
    const std::string_view start = rest_;
    const std::optional<int> least = skip("{") ? number(10, 8) : std::nullopt;
    const int most = !least ? 0 : skip(",") ? number(10, 8).value_or(kUnbounded) : *least;
    if (!least || !skip("}")) {
      rest_ = start;  // then the brace is a literal
      return std::nullopt;
    }
    if (std::max(*least, most) > kMaxRepeat || (most != kUnbounded && most < *least)) {
      refuse("its pattern has a bad repeat count");
    }
    return {{*least, most}};
  }

  Steps atom() {
    const auto assertion = [](RegexStep::Kind kind) { return Steps{{kind}}; };
    if (skip("(")) return group();
    if (skip("[")) return one_of(bracket_class());
    if (skip("."))
      return one_of(complement(flags_.dot_matches_newline ? Ranges() : Ranges{{'\n', '\n'}}));
    if (skip("^"))
      return assertion(flags_.is_multiline ? RegexStep::kLineStart : RegexStep::kStart);
    if (skip("$")) return assertion(flags_.is_multiline ? RegexStep::kLineEnd : RegexStep::kEnd);
    if (skip("\\A")) return assertion(RegexStep::kStart);
    if (skip("\\z")) return assertion(RegexStep::kEnd);
    if (skip("\\b")) return assertion(RegexStep::kWordEdge);
    if (skip("\\B")) return assertion(RegexStep::kNoWordEdge);
    if (const auto ranges = escaped_class()) return one_of(*ranges);
    return literal(character());
  }

  Steps literal(int32_t point) const { return one_of(cased({{point, point}}, false)); }

  Ranges cased(Ranges ranges, bool is_negated) const {
    if (flags_.ignores_case) ranges = in_either_case(std::move(ranges));
    return is_negated ? complement(std::move(ranges)) : ranges;
  }

  Steps group() {
    if (++depth_ > kMaxGroupDepth) refuse("its pattern nests more than {} groups", kMaxGroupDepth);
    const Flags outer = flags_;
    Steps steps;
    if (skip("?P<") || (!rest_.starts_with("?<=") && !rest_.starts_with("?<!") && skip("?<"))) {
      while (take() != '>') continue;
    } else if (skip("?") && read_flags() == ')') {
      --depth_;
      return steps;  // the flags last until the enclosing group ends
    }
    steps = alternatives();
    if (!skip(")")) refuse("its pattern has an unmatched '('");
    flags_ = outer;
    --depth_;
    return steps;
  }

  // Returns the ':' or ')' that ends them.
  int32_t read_flags() {
    for (bool value = true;;) {
      switch (const int32_t letter = take()) {
        case 'i': flags_.ignores_case = value; break;
        case 'm': flags_.is_multiline = value; break;
        case 's': flags_.dot_matches_newline = value; break;
        case 'U': break;
        case '-': value = false; break;
        case ':':
        case ')': return letter;
        default: refuse("its pattern has a kind of group that RE2 lacks, such as a look-ahead");
      }
    }
  }

  Ranges bracket_class() {
    const bool is_negated = skip("^");
    Ranges ranges;
    do {
      std::optional<Ranges> item = escaped_class();
      if (!item) item = posix_class();
      if (!item) {
        const int32_t first = character();
        const int32_t last = !rest_.starts_with("-]") && skip("-") ? character() : first;
        if (last < first) refuse("its pattern has a range that runs backwards");
        item = {{first, last}};
      }
      ranges.insert(ranges.end(), item->begin(), item->end());
    } while (!skip("]"));
    return cased(ranges, is_negated);
  }

  std::optional<Ranges> posix_class() {
    if (!rest_.starts_with("[:") || rest_.find(":]", 2) == std::string_view::npos)
      return std::nullopt;
    skip("[:");
    const bool is_negated = skip("^");
    const std::string_view name = rest_.substr(0, rest_.find(":]"));
    const std::optional<Ranges> ranges = named_class(name);
    if (!ranges) refuse("its pattern has the unknown class '{}'", name);
    rest_.remove_prefix(name.size() + 2);
    return cased(*ranges, is_negated);
  }

  std::optional<Ranges> escaped_class() {
    for (const auto& [name, opposite] : {std::pair("\\d", "\\D"), {"\\s", "\\S"}, {"\\w", "\\W"}}) {
      if (skip(name)) return cased(*named_class(name), false);
      if (skip(opposite)) return cased(*named_class(name), true);
    }
    if (skip("\\p")) return unicode_class(false);
    if (skip("\\P")) return unicode_class(true);
    return std::nullopt;
  }

  Ranges unicode_class(bool is_negated) {
    const bool has_braces = skip("{");
    if (has_braces && skip("^")) is_negated = !is_negated;
    const std::string_view name = rest_.substr(0, has_braces ? rest_.find('}') : 1);
    const Ranges ranges = name == "Any" ? complement({}) : unicode_category(name);
    rest_.remove_prefix(name.size());
    if (ranges.empty() || (has_braces && !skip("}"))) {
      refuse("its pattern has the class '{}', which is no general category of Unicode", name);
    }
    return cased(ranges, is_negated);
  }

  int32_t character() {
    if (!skip("\\")) return take();
    const auto is_octal = [&](size_t k) {
      return k < rest_.size() && rest_[k] >= '0' && rest_[k] <= '7';
    };
    if (rest_.starts_with('0') || (is_octal(0) && is_octal(1))) return *number(8, 3);
    if (skip("x")) {
      const bool has_braces = skip("{");
      const std::optional<int> point = number(16, has_braces ? 7 : 2);
      if (!point || *point > utf8::kLastCodePoint || (has_braces && !skip("}"))) {
        refuse("its pattern has a bad \\x escape");
      }
      return *point;
    }
    const int32_t point = take();
    if (point < 0x80 && std::isalnum(point) == 0) return point;
    const size_t control =
        point < 0x80 ? "aftnrv"sv.find(static_cast<char>(point)) : std::string_view::npos;
    if (control == std::string_view::npos) {
      refuse("its pattern has the escape \\{:c}, which is not supported",
             point < 0x80 ? point : '?');
    }
    return "\a\f\t\n\r\v"[control];
  }

  std::string_view rest_;
  Flags flags_;
  int depth_ = 0;
};

}  // namespace

std::vector<RegexStep> compile_regex(std::string_view pattern) { return Parser(pattern).parse(); }

}  // namespace onnxc::frontend
