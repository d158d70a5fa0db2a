"""Checks and times branches, open-ended loops, decoders and SequenceMap.

python -m tests.benchmarks.cuda.control_flow [--target cpu] [--precision P] [NAME...]
"""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from tests.cases.harness import Case, parse, uniform, write
from tests.command import Onnxc
from tests.models.decoders import Decoder
from tests.models.reference import with_reference

WIDTH = 256
TRIPS = 250
ELEMENTS = 1000

DISTILGPT2 = Decoder("gpt2", layers=6, heads=12, head_width=64)
# Whether the loop is counted, the batch size, and the tokens already in the cache.
DECODING = {
    "decoding": (False, 1, 16),
    "decoding_counted": (True, 1, 16),
    "decoding_late": (False, 1, 760),
    "decoding_batch": (False, 8, 16),
}

LAYERS = {
    "small": "{y} = Tanh ({x})",
    "product": "{y}_sum = MatMul ({x}, w) {y} = Tanh ({y}_sum)",
}

GATE = """
    top{k} = ReduceMax <keepdims=0> (v{k})
    high{k} = Greater (top{k}, zero)
    v{next} = If (high{k}) <then_branch = t () => (a{k}) {{ {layer} }},
                            else_branch = e () => (b{k}) {{ b{k} = Abs (v{k}) }}>"""

# The clock makes the end depend on data.
LOOP = """g (float[1,{width}] x, float[100] clock, float limit) => (float[?,{width}] all) {{
    y, late, all = Loop ("", yes, x, clock{initial}) <body = body
            (int64 i, bool go, v, time{argument}) => (again, next, later, {result}) {{
        {layer}
        later = Add (time, one)
        now = ReduceMax <keepdims=0> (later)
        again = Less (now, limit)
        {keep}
    }}>
}}"""

KEEPS = {
    "scan_output": ("", "", "row", "row = Squeeze (next, first)"),
    "growing": (", x", ", seen", "longer", "longer = Concat <axis=0> (seen, next)"),
}


def workloads(rng: np.random.Generator) -> Iterator[tuple[str, str, list[Any]]]:
    x = uniform(rng, 1, WIDTH)
    for size, layer in LAYERS.items():
        gates = "".join(
            GATE.format(k=k, next=k + 1, layer=layer.format(x=f"v{k}", y=f"a{k}")) for k in range(8)
        )
        graph = f"g (float[1,{WIDTH}] v0) => (float[1,{WIDTH}] v8) {{ {gates} }}"
        yield f"branches_{size}", graph, [x]

        for kind, (initial, argument, result, keep) in KEEPS.items():
            graph = LOOP.format(
                width=WIDTH,
                initial=initial,
                argument=argument,
                result=result,
                keep=keep,
                layer=layer.format(x="v", y="next"),
            )
            yield f"{kind}_{size}", graph, [x, np.zeros(100, np.float32), np.array(TRIPS, "f")]

        graph = f"""g (seq(float[?,{WIDTH}]) xs) => (seq(float[?,{WIDTH}]) ys) {{
            ys = SequenceMap (xs) <body = body (float[] x) => (float[] y) {{
                {layer.format(x="x", y="y")} }}> }}"""
        for kind, rows in {
            "alike": np.full(ELEMENTS, 2),
            "ragged": rng.integers(1, 9, ELEMENTS),
            "distinct": 1 + rng.permutation(64),
        }.items():
            yield f"map_{kind}_{size}", graph, [[uniform(rng, count, WIDTH) for count in rows]]


def write_cases(root: Path, names: list[str]) -> Iterator[Path]:
    rng = np.random.default_rng(0)
    constants = {"zero": np.float32(0), "one": np.float32(1), "yes": np.True_, "first": [0]}
    # A contraction, so that rounding errors do not grow from trip to trip.
    constants["w"] = uniform(rng, WIDTH, WIDTH) / 10
    onnxruntime.set_default_logger_severity(3)
    for name, graph, inputs in workloads(rng):
        if names and name not in names:
            continue
        model = parse(21, graph, **constants)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        feeds = {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
        yield write(Case(name, model, [(inputs, session.run(None, feeds))]), root)

    chosen = {name: each for name, each in DECODING.items() if not names or name in names}
    if not chosen:
        return
    step = DISTILGPT2.export_step(opset=17, dynamo=False)
    for name, (counted, batch, known) in chosen.items():
        inputs = DISTILGPT2.inputs(batch, known, TRIPS)
        yield write(Case(name, *with_reference(DISTILGPT2.in_loop(step, counted), [inputs])), root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--precision", default="fp32", help="of the timed runs")
    arguments = parser.parse_args()
    onnxc, target = Onnxc(), ("--target", arguments.target)
    with tempfile.TemporaryDirectory() as root:
        folders = list(write_cases(Path(root), arguments.names))
        onnxc("verify", *folders, *target, "--atol", "1e-4")

        def bench(folder: Path, seconds: float) -> Any:
            precision = ("--precision", arguments.precision)
            return onnxc.json("bench", folder, *target, *precision, "--seconds", seconds)

        with ThreadPoolExecutor() as pool:  # fills the build cache
            list(pool.map(lambda folder: bench(folder, 0.001), folders))
        for folder in folders:
            print(f"| {folder.name} | {bench(folder, 0.2)['median_us']:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
