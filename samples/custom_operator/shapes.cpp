#include <stdexcept>

#include "onnxc/custom.h"

// Needed because the model does not say how long the output is.
void moving_median_shapes(const onnxc::CustomCall& call) {
  const int64_t window = call.integer("window", 1);
  const int64_t length = call.input_shape(0)[0];
  if (window < 1 || window > length) throw std::invalid_argument("the window does not fit");
  call.set_shape(0, {length - window + 1});
}
