#include "onnxc/cpu/strings.h"

#include <algorithm>
#include <span>

#include "onnxc/key_order.h"
#include "onnxc/utf8.h"

namespace onnxc::cpu {
namespace {

constexpr String kEmpty = {"", 0};

// As Python's str.split() does, except that splitting at white space also trims the last part.
template <class Visit>
void for_each_substring(const SubstringParameters& p, std::string_view text, const Visit& visit) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const std::string_view delimiter = view_of(*p.delimiter);
  for (int64_t splits = 0;; ++splits) {
    if (delimiter.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
      if (text.empty()) return;
    }
    const size_t end = delimiter.empty() ? text.find_first_of(kSpace) : text.find(delimiter);
    if (end == std::string_view::npos || splits == p.max_splits) {
      return visit(delimiter.empty() ? text.substr(0, text.find_last_not_of(kSpace) + 1) : text);
    }
    visit(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
}

}  // namespace

void concatenate_strings(Context& host, const ConcatenateParameters& p) {
  for (int64_t k = 0; k < p.count; ++k) {
    const String front = p.front[k];
    const String back = p.back[k];
    char* bytes = host.string_storage(front.size + back.size);
    std::copy_n(back.data, back.size, std::copy_n(front.data, front.size, bytes));
    p.output[k] = {bytes, front.size + back.size};
  }
}

void count_substrings(Context&, const SubstringParameters& p) {
  *p.most = 0;
  for (int64_t k = 0; k < p.count; ++k) {
    p.counts[k] = 0;
    for_each_substring(p, view_of(p.input[k]), [&](std::string_view) { ++p.counts[k]; });
    *p.most = std::max(*p.most, p.counts[k]);
  }
}

void split_strings(Context&, const SubstringParameters& p) {
  std::fill_n(p.output, p.count * p.width, kEmpty);
  for (int64_t k = 0; k < p.count; ++k) {
    String* next = p.output + k * p.width;
    for_each_substring(p, view_of(p.input[k]),
                       [&](std::string_view part) { *next++ = {part.data(), std::ssize(part)}; });
  }
}

void replace_letters(Context& host, const LetterParameters& p) {
  const int32_t* const from_end = p.from + p.letters;
  for (int64_t k = 0; k < p.count; ++k) {
    // No change of case makes a letter twice as long.
    char* const begin = host.string_storage(2 * p.input[k].size);
    char* end = begin;
    for (std::string_view text = view_of(p.input[k]); !text.empty();) {
      const char* const letter = text.data();
      const int32_t point = utf8::take(text);
      const int32_t* found = std::lower_bound(p.from, from_end, point);
      end = found != from_end && *found == point ? utf8::put(end, p.to[found - p.from])
                                                 : std::copy(letter, text.data(), end);
    }
    p.output[k] = {begin, end - begin};
  }
}

void drop_stop_words(Context& host, const StopWordParameters& p) {
  const std::span sorted(static_cast<String*>(host.workspace(p.stop_word_count * sizeof(String))),
                         p.stop_word_count);
  std::copy_n(p.stop_words, p.stop_word_count, sorted.begin());
  std::ranges::sort(sorted, KeyOrder());
  int64_t kept = 0;
  for (int64_t k = 0; k < p.count; ++k) {
    if (!std::ranges::binary_search(sorted, p.compared[k], KeyOrder()))
      p.output[kept++] = p.input[k];
  }
  if (kept == 0) p.output[kept++] = kEmpty;
  *p.kept = kept;
}

}  // namespace onnxc::cpu
