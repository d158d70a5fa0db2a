import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cases.harness import parse
from tests.package.tools import HERE, WARNINGS, link, needs, run, tidy

LOOKUP = "g (int64 i) => (float y) { y = Gather(table, i) }"
LOOKUP_MAIN = r"""
#include <cstdio>
#include "lookup.h"
int main(int, char** argv) {
  lookup::Outputs out;
  const onnxc::Status status = lookup::Model({.weights_path = argv[1]}).run({.i = 999}, out);
  status.ok() ? std::printf("%g", out.y[0]) : std::printf("%d %s", status.code(), status.message());
}
"""


def generate(installed, model, source, *options):
    source.parent.mkdir(exist_ok=True)
    onnx.save(model, source.with_suffix(".onnx"))
    run(installed, "compile", source.with_suffix(".onnx"), "-o", source, *options)
    return source


def generate_lookup(installed, folder, storage, step=2):
    model = parse(21, LOOKUP, table=step * np.arange(1000, dtype=np.float32))
    generate(installed, model, folder / "lookup.cpp", "--weights", storage)
    (folder / "main.cpp").write_text(LOOKUP_MAIN)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=needs("clang++"))])
@pytest.mark.parametrize("storage", ["inline", "embed"])
def test_linked_weights_build_from_any_folder(prefix, installed, tmp_path, storage, compiler):
    files = generate_lookup(installed, tmp_path / "first", storage)
    assert files == generate_lookup(installed, tmp_path / "second", storage)
    assert ("lookup.cpp.weights" in files) == (storage == "embed")
    assert not any(bytes(tmp_path) in contents for contents in files.values())

    (tmp_path / "first").rename(tmp_path / "moved here")
    sources = "moved here/lookup.cpp", "moved here/main.cpp"
    program = link(prefix, tmp_path / "app", *sources, compiler=compiler, cwd=tmp_path)
    shutil.rmtree(tmp_path / "moved here")
    assert run(program) == "1998"


def test_external_weights_are_checked(prefix, installed, tmp_path):
    good = generate_lookup(installed, tmp_path / "a", "external")["lookup.weights"]
    other = generate_lookup(installed, tmp_path / "b", "external", step=3)["lookup.weights"]
    program = link(prefix, tmp_path / "app", "lookup.cpp", "main.cpp", cwd=tmp_path / "a")
    assert run(program, cwd=tmp_path / "a") == "1998"
    assert run(program, tmp_path / "a/lookup.weights") == "1998"
    assert "No such file" in run(program, cwd=tmp_path)
    for contents, fault in [
        (b"", "is not an onnxc weights file"),
        (good[:-1], f"has {len(good) - 1} bytes, expected {len(good)}"),
        (good[:8] + b"\2" + good[9:], "has format version 2, expected 1"),
        (other, "belongs to another model"),
    ]:
        (tmp_path / "bad").write_bytes(contents)
        report = run(program, tmp_path / "bad")
        assert report.startswith("5 ") and fault in report


def test_another_release_s_runtime_is_an_error(prefix, installed, tmp_path):
    generate_lookup(installed, tmp_path, "inline")
    source, header = tmp_path / "lookup.cpp", tmp_path / "onnxc/version.h"
    header.parent.mkdir()
    header.write_text(
        (prefix / "include/onnxc/version.h").read_text().replace("MAJOR ", "MAJOR 9", 1)
    )
    build = "c++", "-std=c++20", "-I", prefix / "include", source, tmp_path / "main.cpp"
    build += prefix / "lib/libonnxc_runtime.a", "-iquote", tmp_path
    assert "the runtime is another release's" in run(*build, status=1, cwd=tmp_path)

    # That release's source and headers, with this one's library.
    source.write_text(source.read_text().replace("MAJOR != ", "MAJOR != 9"))
    assert "undefined reference to `onnxc::abi::release_9" in run(*build, status=1, cwd=tmp_path)


NAMES = {
    "a.b": "a_b_2",
    "a_b": "a_b",
    "class": "class_",
    "errno": "errno_",
    "EOF": "EOF_",
    "int64_t": "int64_t_",
    "__LINE__": "LINE_",
    "0": "value_0",
    "größe": "gr_e",
    "@NAME@ {} %s": "NAME_s",
    'q"); */ ??/': "q_",
    "line\n#error injected": "line_error_injected",
    "ends in\\": "ends_in_",
}
NAMES_MAIN = r"""
#include <cerrno>
#include <cstdio>
#include "names.h"
int main() {
  const float one[] = {1};
  names::Outputs out;
  if (!names::Model().run({%s}, out).ok()) return 1;
  const onnxc_signature& signature = names::Model::signature();
  for (size_t i = 0; i < signature.input_count; ++i) {
    std::printf("%%s|%%s|", signature.inputs[i].name, signature.inputs[i].dims[0].name);
  }
  for (const onnxc::String& string : out.Outputs_) std::printf("%%s|", string.data);
  std::printf("%%g", out.return_[0]);
}
"""


def test_a_model_s_text_stays_text(prefix, installed, tmp_path):
    strings = numpy_helper.from_array(np.array(list(NAMES), object))
    graph = helper.make_graph(
        [
            helper.make_node("Sum", NAMES, ["return"], name=" ".join(NAMES)),
            helper.make_node("Constant", [], ["Outputs"], value=strings),
        ],
        " ".join(NAMES),
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [name]) for name in NAMES],
        [helper.make_empty_tensor_value_info(name) for name in ("return", "Outputs")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    generate(installed, model, tmp_path / "names.cpp", "--cpu", "baseline")
    members = ", ".join(f".{member} = {{one, {{1}}}}" for member in NAMES.values())
    (tmp_path / "main.cpp").write_text(NAMES_MAIN % members)
    program = link(prefix, tmp_path / "app", "names.cpp", "main.cpp", cwd=tmp_path)
    expected = [*(f"{name}|{name}" for name in NAMES), *NAMES, str(len(NAMES))]
    assert run(program) == "|".join(expected)


@pytest.mark.parametrize("name", ["int", "timer"])  # the C library has timer_create
def test_a_name_that_is_taken_is_refused(installed, tmp_path, name):
    onnx.save(parse(21, LOOKUP, table=np.float32([1])), tmp_path / "m.onnx")
    report = run(
        installed, "compile", "m.onnx", "-o", "m.cpp", "--name", name, cwd=tmp_path, status=1
    )
    assert f"try --name {name}_model" in report


def test_the_header_serves_c_and_cpp_for_every_kind_of_port(prefix, installed, tmp_path):
    graph = """g (float16[n] a, seq(int4[]) b, optional(bool) c, string d)
      => (float16[n] a, seq(int4[]) b, optional(bool) c, string d) {}"""
    generate(installed, parse(21, graph), tmp_path / "ports.cpp")
    (tmp_path / "use.c").write_text('#include "ports.h"\n')
    (tmp_path / "use.cpp").write_text("""#include "ports.h"
      bool feed_back(ports::Model& model, ports::Outputs& out) {
        return model.run({.a = out.a, .b = out.b, .d = out.d}, out).ok() && !out.c.has_value();
      }""")
    flags = *WARNINGS, "-Wshadow", "-Wconversion", "-fsyntax-only", "-I", prefix / "include"
    run("cc", "-std=c99", "-pedantic", *flags, tmp_path / "use.c")
    run("c++", "-std=c++20", *flags, tmp_path / "use.cpp")


def test_warm_runs_allocate_nothing(prefix, installed, tmp_path):
    graph = """g (float[n, 64] x, float[64] state)
      => (seq(float[1, 64]) rows, float[64] next_state) {
      product = MatMul(x, w)
      split = SplitToSequence(product)
      rows = SequenceMap<body = b (float[1, 64] row) => (float[1, 64] r) { r = Relu(row) }>(split)
      next_state, steps = Scan<num_scan_inputs = 1, body = b (float[64] s, float[64] item)
        => (float[64] t, float[64] u) { sum = Add(s, item)  t = Tanh(sum)  u = Neg(t) }>(state, x)
    }"""
    model = parse(21, graph, w=np.eye(64, dtype=np.float32))
    source = generate(installed, model, tmp_path / "busy.cpp", "--cpu", "baseline")
    main = HERE / "programs/allocations.cpp"
    assert run(link(prefix, tmp_path / "app", source, main, flags=["-I", tmp_path])) == "1 0"
    tidy(main, prefix / "include", tmp_path)


@pytest.mark.parametrize(("name", "limit"), [("silero_vad", 300_000), ("resnet50", 1_000_000)])
def test_a_static_product_is_small(prefix, installed, model_folder, tmp_path, name, limit):
    source = tmp_path / "product.cpp"
    run(installed, "compile", model_folder(name) / "model.onnx", "-o", source)
    (tmp_path / "main.cpp").write_text("""#include "product.h"
      int main() { product::Outputs out; return product::Model().run({}, out).code(); }""")
    flags = "-s", "-Wl,--gc-sections"
    program = link(prefix, tmp_path / "app", source, tmp_path / "main.cpp", flags=flags)
    assert program.stat().st_size - (tmp_path / "product.cpp.weights").stat().st_size <= limit
