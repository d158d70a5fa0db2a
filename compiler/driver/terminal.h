#pragma once

#include <cstddef>
#include <cstdio>
#include <string>

#include "compiler/support/error.h"

namespace onnxc::driver {

template <class... Arguments>
void print_line(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  std::puts(text<Arguments...>(pattern, arguments...).c_str());
}

// A line on stderr that says what onnxc is doing, shown only on a terminal.
class Progress {
 public:
  explicit Progress(std::string activity, size_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(size_t steps = 1);

 private:
  void show() const;

  std::string activity_;
  size_t total_;
  size_t done_ = 0;
};

}  // namespace onnxc::driver
