// Runs a model whose MovingMedian node is a function of this project, first on too little data.

#include <cstdio>

#include "smooth.h"

int main() {
  const float x[] = {1, -2, 90, 3, -4, 5};
  smooth::Model model;
  smooth::Outputs out;
  for (const int64_t length : {2, 6}) {
    const onnxc::Status status = model.run({.x = {x, {length}}}, out);
    std::printf("%s", status.ok() ? "y =" : status.message());
    for (const float value : out.y) std::printf(" %g", value);
    std::printf("\n");
  }
}
