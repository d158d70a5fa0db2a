#pragma once

#include "onnxc/context.h"

// Each kernel takes `count` strings. Its results point into them, or into the run's storage.
namespace onnxc::cpu {

struct ConcatenateParameters {
  const String* front;
  const String* back;
  int64_t count;
  String* output;
};

void concatenate_strings(Context& host, const ConcatenateParameters& p);

struct SubstringParameters {
  const String* input;
  int64_t count;
  const String* delimiter;  // empty for runs of white space
  int64_t max_splits;       // negative for no limit
  // For count_substrings().
  int64_t* counts = nullptr;
  int64_t* most = nullptr;
  // For split_strings(), which pads each row with empty strings.
  int64_t width = 0;
  String* output = nullptr;
};

void count_substrings(Context& host, const SubstringParameters& p);
void split_strings(Context& host, const SubstringParameters& p);

struct LetterParameters {
  const String* input;
  int64_t count;
  const int32_t* from;  // code points in rising order
  const int32_t* to;
  int64_t letters;
  String* output;
};

void replace_letters(Context& host, const LetterParameters& p);

struct StopWordParameters {
  const String* input;
  const String* compared;  // the input in the form that the stop words have
  int64_t count;
  const String* stop_words;
  int64_t stop_word_count;
  String* output;  // one empty string when nothing else is left
  int64_t* kept;
};

void drop_stop_words(Context& host, const StopWordParameters& p);

struct RegexParameters {
  const String* input;
  int64_t count;
  const int32_t* steps;  // RegexStep[step_count]
  int64_t step_count;
  bool* matches;
};

void match_regex(Context& host, const RegexParameters& p);

struct TokenParameters {
  const String* input;
  int64_t count;
  const int32_t* steps;   // the RegexSteps of each pattern in turn
  const int64_t* bounds;  // [patterns + 1], in steps
  int64_t patterns;
  bool separates;         // each pattern splits what the last left; else matches are the tokens
  int64_t least_letters;  // shorter tokens are dropped
  bool marks;             // 0x02 before each text's tokens and 0x03 after them
  // For count_tokens().
  int64_t* most = nullptr;
  // For write_tokens().
  const String* padding = nullptr;
  int64_t width = 0;
  String* output = nullptr;
};

void count_tokens(Context& host, const TokenParameters& p);
void write_tokens(Context& host, const TokenParameters& p);

template <class From, class To>
struct TextParameters {
  const char* where;
  const From* input;
  int64_t count;
  To* output;
};

// For float, double, int64_t and uint64_t. A string that is no number fails the run.
template <class T>
void print_numbers(Context& host, const TextParameters<T, String>& p);
template <class T>
void parse_numbers(Context& host, const TextParameters<String, T>& p);

}  // namespace onnxc::cpu
