import onnx
import onnx.parser

from tests.package.tools import link, run

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "my.ops" : 1]>
g (float[n, 2] x, int32 k) => (float[n, 2] y, int64[n] z) {
  like_x, z = my.ops.Probe<scale = 0.5, offsets = [10, 20], mode = "a\\"b", empty = "">(x, , k)
  y = Neg(like_x)
}
"""

MAIN = r"""
#include <cstdio>
#include "custom.h"
#include "onnxc/custom.h"
void probe(const onnxc::CustomCall& call) {
  const int32_t k = call.input<int32_t>(2)[0];
  if (k == 1) call.input<double>(0);
  if (k == 2) call.input_shape(1);
  if (k == 3) call.real("mode", 0);
  if (k == 4) throw 4;
  if (call.string("mode", "") != "a\"b" || call.string("empty", "?") != "" ||
      call.string("absent", "?") != "?" || call.has_input(1) || call.input_count() != 3) throw 0;
  const auto x = call.input<float>(0);
  for (size_t i = 0; i < x.size(); ++i) call.output<float>(0)[i] = x[i] * call.real("scale", 1);
  for (int64_t& z : call.output<int64_t>(1)) z = call.integers("offsets")[1] + k;
}
int main() {
  const float x[] = {2, 4, 6, 8};
  custom::Model model;
  custom::Outputs out;
  for (const int32_t k : {1, 2, 3, 4, 5}) {
    std::puts(model.run({.x = {x, {2, 2}}, .k = k}, out).message());
  }
  std::printf("%g %zu %d", out.y[3], out.z.size(), static_cast<int>(out.z[1]));
}
"""


def test_a_function_gets_operands_and_attributes_and_can_fail(prefix, installed, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "m.onnx")
    command = installed, "compile", "m.onnx", "-o", "custom.cpp", "--cpu", "baseline"
    assert "no --custom-op names it" in run(*command, cwd=tmp_path, status=1)
    run(*command, "--custom-op", "my.ops::Probe=no such;name", cwd=tmp_path, status=2)
    run(*command, "--custom-op", "my.ops::Probe=probe", cwd=tmp_path)
    (tmp_path / "main.cpp").write_text(MAIN)
    program = link(prefix, tmp_path / "app", "custom.cpp", "main.cpp", cwd=tmp_path)
    assert run(program).replace("Probe node 'like_x': ", "").splitlines() == [
        "input 0 has type float32, but its function expects float64",
        "it has no input 1",
        "attribute 'mode' is not of the kind that its function expects",
        "an exception of unknown type was thrown",
        "",
        "-4 2 25",
    ]
