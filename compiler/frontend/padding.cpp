#include "compiler/frontend/padding.h"

namespace onnxc::frontend {

Expr fold_position(Expr position, Expr size, Border border) {
  Expr folded = border == Border::kWrap ? floor_mod(position, size) : clamp(position, 0, size - 1);
  if (border == Border::kReflect || border == Border::kSymmetric) {
    const Expr mirror = border == Border::kReflect ? 2 * size - 2 : 2 * size - 1;
    const Expr phase = floor_mod(position, border == Border::kReflect ? max(mirror, 1) : 2 * size);
    folded = min(phase, mirror - phase);
  }
  // Most positions are inside, where a loop can run as a plain copy.
  return select(position >= 0 && position < size, position, folded);
}

Tensor pad_with(Tensor x, const Exprs& before, const Shape& shape, Expr fill) {
  return compute(shape, x.type(), [&](Index i) {
    Expr inside = boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - before[axis];
      inside = inside && i[axis] >= 0;
      if (!proven(shape[axis] - before[axis] <= x.dim(axis))) {
        inside = inside && i[axis] < x.dim(axis);
      }
    }
    return proven(eq(x.count(), 0)) ? fill : select(inside, x(i), fill);
  });
}

}  // namespace onnxc::frontend
