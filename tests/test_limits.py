"""Large graphs work, and what is past a limit is refused or left to run time, at little cost."""

import resource

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests import large_models
from tests.cases.harness import Case, parse, write

MEMORY_CAP = 512 << 20
SECONDS = 1
LARGEST_FOLDED = 16 << 20


def graph(nodes, **constants):
    return parse(21, f"g (float[N] x, bool c) => (float[] y) {{ {nodes} }}", **constants)


def with_functions(main, functions):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
        f"g (float[2] x) => (float[2] y) {{ {main} }}"
        + "".join(f"{header} {name} (x) => (y) {{ {body} }}" for name, body in functions.items())
    )


def doubling_functions():
    doubling = {f"F{k}": f"t = local.F{k + 1} (x) y = local.F{k + 1} (t)" for k in range(40)}
    return with_functions("y = local.F0 (x)", doubling | {"F40": "y = Neg (x)"})


def chained_functions():
    chain = {f"F{k}": f"y = local.F{k + 1} (x)" for k in range(100)}
    return with_functions("y = local.F0 (x)", chain | {"F100": "y = Neg (x)"})


def nested_branches(depth):
    """Built in place, because Python's protobuf will not copy so deep a message."""
    model = graph("")
    body = model.graph
    for _ in range(depth):
        node = body.node.add(op_type="If", input=["c"], output=["y"])
        node.attribute.append(
            helper.make_attribute("else_branch", parse(21, "e () => (x) {}").graph)
        )
        body = node.attribute.add(name="then_branch", type="GRAPH").g
        body.output.add(name="y")
    body.node.add(op_type="Neg", input=["x"], output=["y"])
    return model


def unsettled_ranks():
    branch = """r{k} = If (c) <then_branch = t () => (a) {{ a = Flatten (x) }},
        else_branch = e () => (x) {{}}>"""
    operands = ", ".join(f"r{k}" for k in range(40))
    return graph(f"{large_models.repeated(branch, 40)} y = Sum ({operands})")


def nested_loops():
    """Each loop's body is imported twice or more, as the sizes that it carries settle."""
    nodes = "y = Concat <axis=0> (x, x)"
    for _ in range(30):
        nodes = f"""y = Loop ("", c, x) <body = b (i, go, x) => (go, y) {{ {nodes} }}>"""
    return graph(nodes)


def huge_sparse_tensor():
    model = graph("y = Add (x, w)")
    values = numpy_helper.from_array(np.float32([1]), "w")
    indices = numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**33]))
    return model


def huge_empty_initializer():
    model = graph("y = Add (x, w)")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2**40])
    return model


def long_shape(node):
    return lambda: parse(21, f"g (float[N] x, int64[2000] s) => (float[] y) {{ y = {node} }}")


REFUSED = {
    "long_reshape": (long_shape("Reshape (x, s)"), "the limit is 32"),
    "long_unsqueeze": (long_shape("Unsqueeze (x, s)"), "the limit is 32"),
    "long_expand": (long_shape("Expand (x, s)"), "the limit is 32"),
    "long_fill": (long_shape("ConstantOfShape (s)"), "the limit is 32"),
    "rank": (lambda: graph("y = Unsqueeze (x, axes)", axes=np.arange(40)), "the limit is 32"),
    "long_shape": (
        lambda: graph(
            "s = Expand (one, n) y = Reshape (x, s)", one=np.int64(1), n=np.int64([2**30])
        ),
        "can steer an operator",
    ),
    "elements": (
        lambda: graph("y = ConstantOfShape (s)", s=np.int64([2**40, 2**40])),
        "too many elements",
    ),
    "recursion": (
        lambda: with_functions("y = local.F (x)", {"F": "y = local.F (x)"}),
        "calls itself",
    ),
    "doubling_functions": (doubling_functions, "more than 1000000 nodes"),
    "chained_functions": (chained_functions, "nested more than 64 deep"),
    "nested_branches": (lambda: nested_branches(70), "nested more than 64 deep"),
    "unsettled_ranks": (unsettled_ranks, "more than 64 combinations of ranks"),
    "nested_loops": (nested_loops, "do not settle"),
    "sparse": (huge_sparse_tensor, "is sparse and would take"),
    "claimed_size": (huge_empty_initializer, "holds 0 values"),
}

SUM = "total = ReduceSum <keepdims=0> (big) y = Add (x, total)"
LEFT_TO_RUN_TIME = {
    "deepest_branches": lambda: nested_branches(64),
    "fill": lambda: graph(f"big = ConstantOfShape (s) {SUM}", s=np.int64([2**29])),
    "range": lambda: graph(
        f"big = Range (one, n, one) {SUM}", one=np.float32(1), n=np.float32(2**29)
    ),
    "doubling": lambda: graph(
        large_models.repeated("w{next} = Concat <axis=0> (w{k}, w{k})", 30)
        + f" big = Neg (w30) {SUM}",
        w0=np.float32([1, 2]),
    ),
    "long_product": lambda: graph(
        f'w = ConstantOfShape (s) big = Einsum <equation="ij,jk,kl->il"> (w, w, w) {SUM}',
        s=np.int64([2000, 2000]),
    ),
    "wide_window": lambda: graph(
        f"w = ConstantOfShape (s) big = MaxPool <kernel_shape=[500, 500]> (w) {SUM}",
        s=np.int64([1, 1, 1000, 1000]),
    ),
    "many_parts": lambda: graph(
        "w = ConstantOfShape (s) parts = SplitToSequence (w) n = SequenceLength (parts)"
        " y = Cast <to=1> (n)",
        s=np.int64([2**30]),
    ),
}


@pytest.fixture
def compile_capped(onnxc, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    def compile_model(model, status):
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        arguments = "compile", tmp_path / "m.onnx", "-o", tmp_path / "m.cpp"
        return onnxc(*arguments, status=status, preexec_fn=cap).stderr

    return compile_model


@pytest.mark.parametrize("name", REFUSED)
def test_refused_at_once(compile_capped, name):
    make, cause = REFUSED[name]
    assert cause in compile_capped(make(), status=1)


@pytest.mark.parametrize("name", LEFT_TO_RUN_TIME)
def test_compiled_at_once(compile_capped, tmp_path, name):
    compile_capped(LEFT_TO_RUN_TIME[name](), status=0)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < LARGEST_FOLDED + 100_000


@pytest.mark.parametrize("name", ["fan_in", "new_sizes", "updates"])
def test_kernels_that_differ_in_constants_share_a_function(onnxc, tmp_path, name):
    folder = write(large_models.KINDS[name](1200), tmp_path)
    onnxc("compile", folder / "model.onnx", "-o", tmp_path / "m.cpp")
    assert (tmp_path / "m.cpp").read_text().count("void kernel") < 100


def test_a_shared_kernel_names_the_node_that_failed(onnxc, tmp_path):
    nodes = large_models.repeated("v{next} = Softmax (v{k})", 300)
    nodes += " [first] a = Gather (v300, zero) b = Softmax (a) [second] y = Gather (b, places)"
    inputs = "float[N,4] v0, int64[M] zero, int64[M] places"
    model = parse(21, f"g ({inputs}) => (float[M,4] y) {{ {nodes} }}")
    x = np.ones([2, 4], np.float32)
    folder = write(Case("late", model, [([x, np.int64([0]), np.int64([7])], [x])]), tmp_path)
    verdict = onnxc.verify(folder, env={"ONNXC_CXXFLAGS": "-O0"})
    assert "Gather node 'second': index 7" in verdict.failures["late"]


def test_large_graphs(onnxc, tmp_path):
    """Long enough for execute() to be cut into parts, and for wide nodes to work in groups."""
    folders = [write(make(640), tmp_path) for make in large_models.KINDS.values()]
    verdict = onnxc.verify(*folders, "--atol", 1e-5, env={"ONNXC_CXXFLAGS": "-O1"})
    assert (verdict.passed, verdict.failures) == (len(folders), {})
