#include "tokenizer.h"

#include <fstream>
#include <regex>
#include <stdexcept>

Tokenizer::Tokenizer(const char* path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(std::string("cannot read ") + path);
  for (std::string hex; file >> hex;) {
    std::string& bytes = spellings_.emplace_back();
    for (size_t i = 0; i < hex.size(); i += 2) {
      bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    }
    tokens_.emplace(bytes, spellings_.size() - 1);
  }
}

std::vector<int64_t> Tokenizer::encode(const std::string& text) const {
  static const std::regex kWord(
      R"('(s|t|re|ve|m|ll|d)| ?[^\s\d[:punct:]]+| ?\d+| ?[[:punct:]]+|\s+(?!\S)|\s+)");
  std::vector<int64_t> encoded;
  for (std::sregex_iterator word(text.begin(), text.end(), kWord), end; word != end; ++word) {
    for (const std::string& part : merge_pairs(word->str())) encoded.push_back(tokens_.at(part));
  }
  return encoded;
}

// Tokens are numbered in the order that they were learnt, so the lowest is merged first.
std::vector<std::string> Tokenizer::merge_pairs(const std::string& word) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  for (;;) {
    size_t best = 0;
    int64_t lowest = INT64_MAX;
    for (size_t i = 1; i < parts.size(); ++i) {
      const auto pair = tokens_.find(parts[i - 1] + parts[i]);
      if (pair == tokens_.end() || pair->second >= lowest) continue;
      best = i;
      lowest = pair->second;
    }
    if (best == 0) return parts;
    parts[best - 1] += parts[best];
    parts.erase(parts.begin() + best);
  }
}
