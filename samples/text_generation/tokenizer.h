#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

// GPT-2's byte-pair encoding. Words are split as GPT-2 splits ASCII text; other bytes count as
// letters.
class Tokenizer {
 public:
  // The file has a line of hex digits per token. Throws std::runtime_error.
  explicit Tokenizer(const char* path);

  std::vector<int64_t> encode(const std::string& text) const;
  const std::string& decode(int64_t token) const { return spellings_.at(token); }

 private:
  std::vector<std::string> merge_pairs(const std::string& word) const;

  std::vector<std::string> spellings_;
  std::unordered_map<std::string, int64_t> tokens_;
};
