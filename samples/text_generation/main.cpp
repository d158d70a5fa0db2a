// Continues a text with distilgpt2, greedily. Each step feeds one token and the cache of the last.

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "gpt2.h"
#include "tokenizer.h"

namespace {

constexpr int64_t kEndOfText = 50256;

void generate(const Tokenizer& tokenizer, const std::string& prompt, int count) {
  gpt2::Model model({.threads = 2, .weights_path = WEIGHTS_FILE});
  gpt2::Outputs out;
  std::vector<int64_t> tokens = tokenizer.encode(prompt);
  if (tokens.empty()) tokens = {kEndOfText};
  onnxc::TensorView<float> past(nullptr, {12, 12, 0, 64});

  std::fputs(prompt.c_str(), stdout);
  for (int step = 0; step < count; ++step) {
    const onnxc::Status status =
        model.run({.tokens = {tokens, {std::ssize(tokens)}}, .past = past}, out);
    if (!status.ok()) throw std::runtime_error(status.message());
    const int64_t next = std::ranges::max_element(out.logits) - out.logits.begin();
    if (next == kEndOfText) break;
    std::fputs(tokenizer.decode(next).c_str(), stdout);
    std::fflush(stdout);
    tokens = {next};
    past = out.present;
  }
  std::puts("");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: text_generation vocabulary.txt PROMPT TOKEN_COUNT\n", stderr);
    return 2;
  }
  try {
    generate(Tokenizer(argv[1]), argv[2], std::stoi(argv[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
