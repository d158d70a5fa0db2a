#include "compiler/driver/terminal.h"

#include <unistd.h>

namespace onnxc::driver {
namespace {

void replace_line(const std::string& line) {
  if (isatty(STDERR_FILENO)) std::fprintf(stderr, "\r\033[K%s", line.c_str());
}

}  // namespace

Progress::Progress(std::string activity, size_t total)
    : activity_(std::move(activity)), total_(total) {
  show();
}

Progress::~Progress() { replace_line(""); }

void Progress::advance(size_t steps) {
  done_ += steps;
  show();
}

void Progress::show() const {
  replace_line(total_ ? text("{} {}/{}", activity_, done_, total_) : activity_ + "...");
}

}  // namespace onnxc::driver
