#include <algorithm>
#include <utility>

#include "onnxc/cpu/strings.h"
#include "onnxc/key_order.h"
#include "onnxc/regex_step.h"
#include "onnxc/utf8.h"

namespace onnxc::cpu {
namespace {

constexpr int32_t kNoLetter = -2;  // before the text and after it

bool is_word_letter(int32_t point) {
  const int32_t lower = point | 0x20;
  return (lower >= 'a' && lower <= 'z') || (point >= '0' && point <= '9') || point == '_';
}

bool holds(RegexStep::Kind assertion, int32_t before, int32_t after) {
  switch (assertion) {
    case RegexStep::kStart: return before == kNoLetter;
    case RegexStep::kEnd: return after == kNoLetter;
    case RegexStep::kLineStart: return before == kNoLetter || before == '\n';
    case RegexStep::kLineEnd: return after == kNoLetter || after == '\n';
    case RegexStep::kWordEdge: return is_word_letter(before) != is_word_letter(after);
    default: return is_word_letter(before) == is_word_letter(after);
  }
}

class Matcher {
 public:
  Matcher(Context& host, const RegexParameters& p)
      : steps_(reinterpret_cast<const RegexStep*>(p.steps)), end_(p.step_count) {
    const int64_t states = end_ + 1;
    reached_in_ = static_cast<int64_t*>(host.workspace(3 * states * sizeof(int64_t)));
    current_ = reached_in_ + states;
    next_ = current_ + states;
    std::fill_n(reached_in_, states, 0);
  }

  bool matches(std::string_view text) {
    next_count_ = 0;
    next_[next_count_++] = 0;
    for (int32_t before = kNoLetter; next_count_ != 0;) {
      const int32_t letter = text.empty() ? kNoLetter : utf8::take(text);
      advance(before, letter);
      if (letter == kNoLetter) return reached_in_[end_] == round_;
      before = letter;
    }
    return false;
  }

 private:
  // Follows every path up to `letter`, and keeps those that take it.
  void advance(int32_t before, int32_t letter) {
    ++round_;
    current_count_ = 0;
    for (int64_t k = 0; k < next_count_; ++k) reach(next_[k]);
    next_count_ = 0;
    for (int64_t k = 0; k < current_count_; ++k) {
      const int64_t state = current_[k];
      if (state == end_) continue;
      const RegexStep* step = steps_ + state;
      if (step->kind == RegexStep::kFork) {
        reach(state + step->first);
        reach(state + step->second);
      } else if (step->kind == RegexStep::kOneOf) {
        const auto covers = [&](const RegexStep& range) {
          return range.first <= letter && letter <= range.second;
        };
        if (std::any_of(step + 1, step + 1 + step->first, covers)) {
          next_[next_count_++] = state + 1 + step->first;
        }
      } else if (holds(step->kind, before, letter)) {
        reach(state + 1);
      }
    }
  }

  void reach(int64_t state) {
    if (std::exchange(reached_in_[state], round_) != round_) current_[current_count_++] = state;
  }

  const RegexStep* steps_;
  int64_t end_;
  int64_t round_ = 0;
  int64_t* reached_in_;  // for each state, the last round that reached it
  int64_t* current_;
  int64_t* next_;
  int64_t current_count_ = 0;
  int64_t next_count_ = 0;
};

}  // namespace

void match_regex(Context& host, const RegexParameters& p) {
  Matcher matcher(host, p);
  for (int64_t k = 0; k < p.count; ++k) p.matches[k] = matcher.matches(view_of(p.input[k]));
}

}  // namespace onnxc::cpu
