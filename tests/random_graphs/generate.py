"""Seeded random graphs, with control flow, and onnxruntime's results for them."""

from random import Random

import onnxruntime
from onnx import TensorProto, helper

from tests.cases.harness import Case
from tests.random_graphs import products, regions  # noqa: F401 (they register operations)
from tests.random_graphs.graph import RUNS, Graph, Value, product
from tests.random_graphs.operations import draw_size, grow

OPSET = 21


def random_graph(seed: int) -> tuple[Graph, list[Value]]:
    g = Graph(Random(seed))
    while not g.values:
        shape = tuple(draw_size(g) for _ in range(g.random.choice([1, 2, 3, 3, 4, 4])))
        if max(product(shape)) <= 2000:
            g.values.append(g.fresh(shape))
    grow(g, g.random.randint(4, 20))
    read = {name for node in g.nodes for name in node.input}
    return g, [x for x in g.values[1:] if x.name not in read or g.random.random() < 0.1]


def random_case(seed: int) -> Case:
    """A run is left out if onnxruntime refuses it or gets a shape wrong, as it can at size 0."""
    g, outputs = random_graph(seed)
    declared = [
        helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [None] * y.rank) for y in outputs
    ]
    graph = g.proto([info for info, _ in g.inputs], declared)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except (errors.InvalidGraph, errors.NotImplemented, errors.Fail):
        # It lacks some kernels, and its expansion of SequenceMap can break a valid body.
        return Case(f"seed_{seed}", model, [])
    runs = []
    for run in range(RUNS):
        feeds = {info.name: arrays[run] for info, arrays in g.inputs}
        try:
            results = session.run(None, feeds)
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            continue
        if [y.shape for y in results] == [tuple(size[run] for size in y.shape) for y in outputs]:
            runs.append((list(feeds.values()), results))
    return Case(f"seed_{seed}", model, runs)
