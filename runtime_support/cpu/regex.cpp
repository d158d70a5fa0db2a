#include <algorithm>
#include <optional>
#include <span>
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

using Pattern = std::span<const RegexStep>;

Pattern pattern_at(const int32_t* steps, int64_t begin, int64_t end) {
  return {reinterpret_cast<const RegexStep*>(steps) + begin, static_cast<size_t>(end - begin)};
}

struct Match {
  size_t begin;
  size_t end;
};

class Matcher {
 public:
  Matcher(Context& host, int64_t most_steps) {
    const int64_t states = most_steps + 1;
    reached_in_ = static_cast<int64_t*>(
        host.workspace(2 * states * sizeof(int64_t) + 2 * (states + 1) * sizeof(Path)));
    pending_ = reached_in_ + states;
    paths_ = reinterpret_cast<Path*>(pending_ + states);
    next_paths_ = paths_ + states + 1;
    std::fill_n(reached_in_, states, 0);
  }

  // The longest of the leftmost matches that begin from `first` to `last`.
  std::optional<Match> find(Pattern pattern, std::string_view text, size_t first, size_t last) {
    std::optional<Match> found;
    int64_t count = 0;
    // Assertions ask only about ASCII, so one byte tells enough.
    int32_t before = first == 0 ? kNoLetter : static_cast<uint8_t>(text[first - 1]);
    for (std::string_view rest = text.substr(first);;) {
      const size_t position = text.size() - rest.size();
      if (!found && position <= last) paths_[count++] = {0, position};
      if (count == 0) return found;
      const int32_t letter = rest.empty() ? kNoLetter : utf8::take(rest);
      ++round_;
      next_count_ = 0;
      // Paths stand in the order of their starts, so the earliest claims each state.
      for (const Path& path : std::span(paths_, count)) {
        if (found && path.start > found->begin) break;
        if (follow(pattern, path, before, letter)) found = Match{path.start, position};
      }
      if (letter == kNoLetter) return found;
      std::swap(paths_, next_paths_);
      count = next_count_;
      before = letter;
    }
  }

 private:
  struct Path {
    int64_t state;
    size_t start;
  };

  // Keeps the ways on that take `letter`. Returns whether one reaches the pattern's end before it.
  bool follow(Pattern pattern, Path path, int32_t before, int32_t letter) {
    bool matches = false;
    for (reach(path.state); pending_count_ > 0;) {
      const int64_t state = pending_[--pending_count_];
      const RegexStep* step = pattern.data() + state;
      if (state == std::ssize(pattern)) {
        matches = true;
      } else if (step->kind == RegexStep::kFork) {
        reach(state + step->first);
        reach(state + step->second);
      } else if (step->kind == RegexStep::kOneOf) {
        const auto covers = [&](const RegexStep& range) {
          return range.first <= letter && letter <= range.second;
        };
        if (std::any_of(step + 1, step + 1 + step->first, covers)) {
          next_paths_[next_count_++] = {state + 1 + step->first, path.start};
        }
      } else if (holds(step->kind, before, letter)) {
        reach(state + 1);
      }
    }
    return matches;
  }

  void reach(int64_t state) {
    if (std::exchange(reached_in_[state], round_) != round_) pending_[pending_count_++] = state;
  }

  int64_t round_ = 0;
  int64_t* reached_in_;  // for each state, the last round that reached it
  int64_t* pending_;
  Path* paths_;
  Path* next_paths_;
  int64_t pending_count_ = 0;
  int64_t next_count_ = 0;
};

class Tokenizer {
 public:
  Tokenizer(Context& host, const TokenParameters& p)
      : p_(p), matcher_(host, p.bounds[p.patterns]) {}

  template <class Visit>
  void for_each_token(std::string_view text, const Visit& visit) {
    if (p_.marks) visit("\x02");
    if (p_.separates) {
      separate(text, 0, visit);
    } else {
      collect(text, visit);
    }
    if (p_.marks) visit("\x03");
  }

 private:
  std::optional<Match> find(int64_t k, std::string_view text, size_t first) {
    const Pattern pattern = pattern_at(p_.steps, p_.bounds[k], p_.bounds[k + 1]);
    return first < text.size() ? matcher_.find(pattern, text, first, text.size()) : std::nullopt;
  }

  bool is_long_enough(std::string_view token) const {
    int64_t letters = 0;
    for (; letters < p_.least_letters && !token.empty(); ++letters) utf8::take(token);
    return letters == p_.least_letters;
  }

  static size_t after_letter(std::string_view text, size_t position) {
    std::string_view rest = text.substr(position);
    if (!rest.empty()) utf8::take(rest);
    return text.size() - rest.size();
  }

  template <class Visit>
  void collect(std::string_view text, const Visit& visit) {
    for (size_t next = 0; const std::optional<Match> match = find(0, text, next);) {
      const std::string_view token = text.substr(match->begin, match->end - match->begin);
      const bool is_kept = is_long_enough(token);
      if (is_kept) visit(token);
      next = is_kept ? match->end : after_letter(text, match->begin);
    }
  }

  template <class Visit>
  void separate(std::string_view text, int64_t k, const Visit& visit) {
    if (!is_long_enough(text)) return;
    if (k == p_.patterns) return visit(text);
    size_t next = 0;
    while (const std::optional<Match> match = find(k, text, next)) {
      separate(text.substr(next, match->begin - next), k + 1, visit);
      next = match->end > match->begin ? match->end : after_letter(text, match->begin);
    }
    separate(text.substr(next), k + 1, visit);
  }

  const TokenParameters& p_;
  Matcher matcher_;
};

}  // namespace

void match_regex(Context& host, const RegexParameters& p) {
  Matcher matcher(host, p.step_count);
  for (int64_t k = 0; k < p.count; ++k) {
    const std::string_view text = view_of(p.input[k]);
    const std::optional<Match> match =
        matcher.find(pattern_at(p.steps, 0, p.step_count), text, 0, 0);
    p.matches[k] = match && match->end == text.size();
  }
}

void count_tokens(Context& host, const TokenParameters& p) {
  Tokenizer tokenizer(host, p);
  *p.most = 0;
  for (int64_t k = 0; k < p.count; ++k) {
    int64_t count = 0;
    tokenizer.for_each_token(view_of(p.input[k]), [&](std::string_view) { ++count; });
    *p.most = std::max(*p.most, count);
  }
  if (p.marks && *p.most == 2) *p.most = 0;  // as specified, when no text has a token
}

void write_tokens(Context& host, const TokenParameters& p) {
  if (p.width == 0) return;
  Tokenizer tokenizer(host, p);
  std::fill_n(p.output, p.count * p.width, *p.padding);
  for (int64_t k = 0; k < p.count; ++k) {
    String* next = p.output + k * p.width;
    tokenizer.for_each_token(view_of(p.input[k]), [&](std::string_view token) {
      *next++ = {token.data(), std::ssize(token)};
    });
  }
}

}  // namespace onnxc::cpu
