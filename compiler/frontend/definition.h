#pragma once

#include <string>

#include "compiler/frontend/op.h"

namespace onnxc::frontend {

// An element written out as the node that computed it does, through any views.
struct Definition {
  Expr formula;
  std::string op_type;  // empty unless a formula defines it
};

Definition definition_of(Expr element);

}  // namespace onnxc::frontend
