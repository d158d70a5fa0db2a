// Fourier transforms, and the windows and filter banks that go with them.

#include <numbers>

#include "compiler/frontend/kernel_table.h"
#include "compiler/frontend/parameters.h"

namespace onnxc::frontend {
namespace {

// The first `bins` terms of the forward transform of each row of x[A, B, length, 2].
Tensor fourier_transform(Tensor x, Expr bins, bool in_float64) {
  require(x.dim(2) > 0, "the length of the transform is 0");
  CallBuilder call("fourier", "fourier_transform", {x.type()});
  call.scalar("rows", x.dim(0) * x.dim(1)).scalar("length", x.dim(2)).scalar("bins", bins);
  call.flag("in_float64", in_float64).input("x", x);
  const Tensor y = call.output("y", x.type(), with(x.shape(), 2, bins));
  call.finish();
  return y;
}

void require_components(Tensor x) {
  require(eq(x.dim(-1), 1) || eq(x.dim(-1), 2),
          "the last axis has size {}, expected 1 for real or 2 for complex numbers", {x.dim(-1)});
}

Expr conjugate_if(Expr condition, Expr value, Expr component) {
  return select(condition && eq(component, 1), -value, value);
}

// The inverse transform of x is the conjugate of the forward transform of x's conjugate, scaled.
void dft(Op& op) {
  const Tensor x = op.input(0);
  if (x.rank() < 2) refuse("the input has rank {}, expected at least 2", x.rank());
  require_components(x);
  const Expr given_axis = op.has_input(2) ? read_integer(op.input(2)) : op.integer_or("axis", -2);
  const Expr axis = as_axis(given_axis, x.rank());
  require(axis < x.rank() - 1, "the last axis holds the components, and cannot be transformed");
  const bool inverse = op.flag("inverse");
  const bool onesided = op.flag("onesided");
  const bool to_real = inverse && onesided;

  Shape shape = without(x.shape(), x.rank() - 1);
  const Shape parts = around_axis(shape, axis);
  const Tensor lines = reshape(x, joined(parts, {x.dim(-1)}));
  const Expr implied_length = to_real ? 2 * (parts[1] - 1) : parts[1];
  const Expr length =
      as_size(op.has_input(1) ? read_integer(op.input(1)) : implied_length, "dft_length");
  const Expr bins = onesided && !inverse ? length / 2 + 1 : length;

  const Type type = arithmetic_type(x.type());
  const Tensor signal = compute({parts[0], parts[2], length, 2}, type, [&](const Index& i) {
    const Expr mirrored = boolean(to_real) && i[2] > length / 2;
    const Expr position = select(mirrored, length - i[2], i[2]);
    const Expr value = select(position < parts[1] && i[3] < x.dim(-1),
                              widen(lines(i[0], position, i[1], i[3])), 0);
    return conjugate_if(boolean(inverse) && logical_not(mirrored), value, i[3]);
  });
  const Tensor spectrum = fourier_transform(signal, bins, /*in_float64=*/false);
  const Tensor y =
      compute({parts[0], bins, parts[2], to_real ? 1 : 2}, x.type(), [&](const Index& i) {
        const Expr value = conjugate_if(boolean(inverse), spectrum(i[0], i[2], i[1], i[3]), i[3]);
        // The middle bin of a real signal is its own conjugate, however the transform rounds.
        const Expr vanishes = eq(x.dim(-1), 1) && eq(2 * i[1], length) && eq(i[3], 1);
        return select(vanishes, 0, inverse ? value / cast(length, type) : value);
      });
  for (int k = 0; k < std::ssize(shape); ++k) shape[k] = select(eq(axis, k), bins, shape[k]);
  op.set_output(reshape(y, joined(shape, {y.dim(3)})));
}

void stft(Op& op) {
  Tensor x = op.input(0);
  if (x.rank() == 2) x = reshape(x, joined(x.shape(), {1}));  // as PyTorch exports a real signal
  require_rank(x, 3, "signal");
  require_components(x);
  const Tensor window = op.input(2);
  if (window) require_rank(window, 1, "window");
  Expr length = window ? window.dim(0) : x.dim(1);
  if (op.has_input(3)) {
    const Expr given = as_size(read_integer(op.input(3)), "frame_length");
    length = window ? require_equal(length, given, "the length of the window") : given;
  }
  const Expr step = as_size(read_integer(op.input(1)), "frame_step");
  require(step > 0, "frame_step is 0");
  require(length <= x.dim(1), "a frame of {} does not fit a signal of {}", {length, x.dim(1)});

  const Expr count = as_size((x.dim(1) - length) / step + 1, "the number of frames");
  const Tensor frames =
      compute({x.dim(0), count, length, 2}, arithmetic_type(x.type()), [&](const Index& i) {
        const Expr sample = widen(x(i[0], i[1] * step + i[2], i[3]));
        return select(i[3] < x.dim(2), window ? sample * window(i[2]) : sample, 0);
      });
  const Expr bins = op.flag("onesided") ? length / 2 + 1 : length;
  // Models take the logarithm and phase of quiet bins, which float32 would round to zero.
  op.set_output(cast(fourier_transform(frames, bins, /*in_float64=*/true), x.type()));
}

// a0 - a1 cos(t) + a2 cos(2t), over one period of t.
Lowering cosine_window(double a0, double a1, double a2) {
  return [=](Op& op) {
    const Expr size = as_size(read_integer(op.input(0)), "size");
    const Expr period = cast(op.flag("periodic") ? size : size - 1, kFloat64);
    op.set_output(compute({size}, op.element_type("output_datatype"), [&](const Index& i) {
      const Expr angle = 2 * std::numbers::pi * cast(i[0], kFloat64) / period;
      const Expr value = a0 - a1 * cos(angle);
      return a2 == 0 ? value : value + a2 * cos(2 * angle);
    }));
  };
}

// The specification leaves the triangles' corners open; these are those of ONNX's reference.
void mel_weight_matrix(Op& op) {
  const Expr bands = as_size(read_integer(op.input(0)), "num_mel_bins");
  const Expr length = as_size(read_integer(op.input(1)), "dft_length");
  const Expr rate = read_integer(op.input(2));
  require(rate > 0, "sample_rate is {}", {rate});
  // Proportional to the mel scale.
  constexpr double kBreakHertz = 700;
  const auto pitch = [&](int position) {
    return log1p(cast(read_scalar(op.input(position)), kFloat64) / kBreakHertz);
  };
  const Expr low = pitch(3);
  const Expr step = (pitch(4) - low) / cast(bands + 2, kFloat64);
  const Tensor corners = compute({bands + 2}, kFloat64, [&](const Index& i) {
    const Expr hertz = kBreakHertz * expm1(low + cast(i[0], kFloat64) * step);
    return floor(cast(length + 1, kFloat64) * hertz / cast(rate, kFloat64));
  });
  const Type type = op.element_type("output_datatype");
  op.set_output(compute({length / 2 + 1, bands}, type, [&](const Index& i) {
    const Expr bin = cast(i[0], kFloat64);
    const Expr peak = corners(i[1] + 1);
    const Expr foot = select(bin < peak, corners(i[1]), corners(i[1] + 2));
    const Expr slope = select(eq(foot, peak), 0, max((bin - foot) / (peak - foot), 0));
    return select(eq(bin, peak), 1, slope);
  }));
}

const Family kSignal([](KernelTable& table) {
  table.add("DFT", {17, 20}, dft);
  table.add("STFT", {17}, stft);
  table.add("HannWindow", {17}, cosine_window(0.5, 0.5, 0));
  table.add("HammingWindow", {17}, cosine_window(25.0 / 46, 21.0 / 46, 0));
  table.add("BlackmanWindow", {17}, cosine_window(0.42, 0.5, 0.08));
  table.add("MelWeightMatrix", {17}, mel_weight_matrix);
});

}  // namespace
}  // namespace onnxc::frontend
