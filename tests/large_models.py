"""python -m tests.large_models NODES... prints what large graphs cost to translate and to build.

Each kind of graph strains another part of the compiler. `--weights GB` measures a model with that
much external data instead.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import TensorProto

from tests.cases.harness import Case, parse, uniform, write
from tests.command import Onnxc
from tests.package.tools import run

WIDTH = 8
KINDS: dict[str, Callable[[int], Case]] = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


def repeated(step: str, count: int) -> str:
    return "\n".join(step.format(k=k, next=k + 1) for k in range(count))


def case(name, nodes, last, reference, **constants) -> Case:
    """The nodes compute v`last` from v0 and a flag."""
    graph = f"g (float[N,{WIDTH}] v0, bool flag) => (float[?,{WIDTH}] v{last}) {{ {nodes} }}"
    x = uniform(np.random.default_rng(0), 3, WIDTH)
    runs = [([x, np.array(flag)], [np.float32(reference(x, flag))]) for flag in (True, False)]
    return Case(name, parse(21, graph, **constants), runs)


LAYER = "p{k} = MatMul (v{k}, turn) q{k} = Neg (p{k}) r{k} = Abs (q{k}) v{next} = Min (r{k}, top)"
LAYER_CONSTANTS = {"turn": np.roll(np.eye(WIDTH, dtype=np.float32), 1, 1), "top": np.float32(0.5)}


def after_layers(x, count):
    return np.roll(np.minimum(abs(x), 0.5), count, 1)


@kind
def layers(nodes):
    count = nodes // 4
    body = repeated(LAYER, count)
    return case("layers", body, count, lambda x, _: after_layers(x, count), **LAYER_CONSTANTS)


@kind
def loop_body(nodes):
    count = nodes // 4
    loop = f"""v{count + 1} = Loop (three, "", v0) <body = body (i, go, v0) => (go, v{count}) {{
        {repeated(LAYER, count)} }}>"""
    constants = LAYER_CONSTANTS | {"three": np.int64(3)}
    return case("loop_body", loop, count + 1, lambda x, _: after_layers(x, 3 * count), **constants)


@kind
def elementwise(nodes):
    body = repeated("v{next} = Add (v{k}, v0)", nodes)
    return case("elementwise", body, nodes, lambda x, _: np.stack([x] * (nodes + 1)).cumsum(0)[-1])


@kind
def branches(nodes):
    """Each If may hand on its input, so a result may lie in any earlier buffer."""
    step = """v{next} = If (flag) <then_branch = t () => (a) {{ a = Neg (v{k}) }},
        else_branch = e () => (b) {{ b = Identity (v{k}) }}>"""
    count = nodes // 3
    return case(
        "branches", repeated(step, count), count, lambda x, flag: x * (-1) ** (count * flag)
    )


@kind
def shapes(nodes):
    """Each size is a formula of the one before."""
    step = """s{k} = Slice (v{k}, one, many) h{k} = Slice (v{k}, zero, one)
        v{next} = Concat <axis=0> (s{k}, h{k})"""
    count = nodes // 3
    constants = {"zero": np.int64([0]), "one": np.int64([1]), "many": np.int64([1000])}
    body = repeated(step, count)
    return case("shapes", body, count, lambda x, _: np.roll(x, -count, 0), **constants)


@kind
def fan_in(nodes):
    """Every tensor lives until one node joins them all."""
    count = nodes // 2
    body = repeated("c{k} = Constant <value_float={k}.0> () a{k} = Add (v0, c{k})", count)
    body += f" v1 = Concat <axis=0> ({', '.join(f'a{k}' for k in range(count))})"
    return case("fan_in", body, 1, lambda x, _: np.concatenate([x + k for k in range(count)]))


@kind
def wide_sum(nodes):
    count = nodes // 2
    body = repeated("c{k} = Constant <value_float={k}.0> () a{k} = Add (v0, c{k})", count)
    body += f" v1 = Max ({', '.join(f'a{k}' for k in range(count))})"
    return case("wide_sum", body, 1, lambda x, _: x + (count - 1))


@kind
def new_constants(nodes):
    """No two steps have the same constant, so no two kernels have the same text."""
    step = "c{k} = Constant <value_float={k}.0> () a{k} = Sub (c{k}, v{k}) v{next} = Abs (a{k})"

    def reference(x, _):
        for k in range(count):
            x = abs(np.float32(k) - x)
        return x

    count = nodes // 3
    return case("new_constants", repeated(step, count), count, reference)


@kind
def new_sizes(nodes):
    """No two reductions have the same length."""
    step = """n{k} = Constant <value_ints=[0, 0, 0, {next}]> () p{k} = Pad (v{k}, n{k})
        m{k} = ReduceL1 (p{k}, last_axis) v{next} = Div (v{k}, m{k})"""
    count = nodes // 4

    def reference(x, _):
        return x / abs(x).sum(1, keepdims=True)

    return case("new_sizes", repeated(step, count), count, reference, last_axis=np.int64([1]))


@kind
def appends(nodes):
    body = "s0 = SequenceEmpty () " + repeated("s{next} = SequenceInsert (s{k}, v0)", nodes)
    body += f" v1 = ConcatFromSequence <axis=0> (s{nodes})"
    return case("appends", body, 1, lambda x, _: np.tile(x, (nodes, 1)))


@kind
def updates(nodes):
    """A loop whose every node checks an index and changes the carried tensor in place."""
    step = 'v{next} = ScatterND <reduction="add"> (v{k}, row, ones)'
    body = f"""row = Cast <to=7> (flags) last = Loop (three, "", v0)
        <body = body (i, go, v0) => (go, v{nodes}) {{ {repeated(step, nodes)} }}>"""
    body = f"flags = Reshape (flag, square) {body} v{nodes + 1} = Identity (last)"

    def reference(x, flag):
        return x + np.float32(3 * nodes) * (np.arange(len(x)) == flag)[:, None]

    ones = np.ones([1, WIDTH], np.float32)
    constants = {"three": np.int64(3), "square": np.int64([1, 1]), "ones": ones}
    return case("updates", body, nodes + 1, reference, **constants)


@kind
def constants(nodes):
    """A long chain that folds into the weights of a product."""
    body = repeated("w{next} = Sub (w{k}, step)", nodes)
    body += f" wide = MatMul (v0, w{nodes}) v1 = ReduceMax <keepdims=0> (wide, first)"
    w0 = np.full((16, 1, WIDTH, WIDTH), nodes + 1, np.float32)
    constants = {"w0": w0, "step": np.float32(1), "first": np.int64([0, 1])}
    return case("constants", body, 1, lambda x, _: x @ np.ones((WIDTH, WIDTH)), **constants)


def write_heavy_case(root: Path, gigabytes: float) -> Path:
    """Products whose weights, 64 MiB each, are external data."""
    width = 4096
    size = 4 * width * width
    count = round(gigabytes * 1e9 / size)
    nodes = repeated("v{next} = MatMul (v{k}, w{k})", count)
    model = parse(21, f"g (float[N,{width}] v0) => (float[N,{width}] v{count}) {{ {nodes} }}")
    for k in range(count):
        tensor = model.graph.initializer.add(
            name=f"w{k}", data_type=TensorProto.FLOAT, dims=[width, width]
        )
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(k * size))
    x = uniform(np.random.default_rng(0), 2, width)
    folder = write(Case("heavy", model, [([x], [np.roll(x, sum(range(count)), 1)])]), root)
    with open(folder / "weights", "wb") as file:
        for k in range(count):
            np.roll(np.eye(width, dtype=np.float32), k, 1).tofile(file)
    return folder


def cost_of(*command) -> tuple[float, int]:
    """Processor seconds and peak resident megabytes, as GNU time gives them."""
    user, system, kilobytes = run("time", "-f", "%U %S %M", *command).split()[-3:]
    return float(user) + float(system), int(kilobytes) // 1024


def print_costs(label: str, folder: Path, builds: bool) -> None:
    onnxc, source = Onnxc(), folder / "model.cpp"
    costs = [cost_of(onnxc.path, "compile", folder / "model.onnx", "-o", source)]
    if builds:
        flags = "-std=c++20", "-O2", "-I", onnxc.prefix / "include"
        costs.append(cost_of("c++", *flags, "-c", source, "-o", folder / "model.o"))
    cells = " | ".join(f"{seconds:.1f} s, {megabytes} MB" for seconds, megabytes in costs)
    print(f"| {label} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*")
    parser.add_argument("--kind", choices=KINDS, action="append")
    parser.add_argument("--weights", type=float, metavar="GB")
    parser.add_argument("--no-build", action="store_true", help="leave out the C++ compiler")
    arguments = parser.parse_args()
    for name in arguments.kind or KINDS:
        for nodes in arguments.nodes:
            with tempfile.TemporaryDirectory() as root:
                folder = write(KINDS[name](nodes), Path(root))
                print_costs(f"{name} | {nodes:,}", folder, not arguments.no_build)
    if arguments.weights:
        with tempfile.TemporaryDirectory() as root:
            folder = write_heavy_case(Path(root), arguments.weights)
            print_costs(f"{arguments.weights:g} GB", folder, not arguments.no_build)
            assert Onnxc().verify(folder).passed == 1


if __name__ == "__main__":
    main()
