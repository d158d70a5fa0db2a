#pragma once

#include "compiler/dense/dense.h"

namespace onnxc::dense {

// What softmax() builds.
struct Softmax {
  ir::Tensor x;
  int axis;
};

std::optional<Softmax> as_softmax(const ir::Node& node);
ir::Tensor expand(const Softmax& operation);

void expand_softmaxes(ir::Program& program);

}  // namespace onnxc::dense
