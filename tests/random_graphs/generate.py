"""Seeded random graphs, with control flow, and onnxruntime's results for them."""

from collections.abc import Sequence
from random import Random

import onnx
import onnxruntime
from onnx import TensorProto, helper

from tests.cases.harness import Case
from tests.random_graphs.graph import RUNS, Graph, UnsuitableError, Value, describe, need, product
from tests.random_graphs.operations import OPERATIONS, draw_size, operation

OPSET = 21
DEEPEST_NESTING = 2


def grow(g: Graph, steps: int) -> None:
    while steps > 0:
        (extend,) = g.random.choices(list(OPERATIONS), list(OPERATIONS.values()))
        lists = g.nodes, g.initializers, g.inputs, g.values
        lengths = [len(items) for items in lists]
        try:
            extend(g)
            steps -= 1
        except UnsuitableError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def subgraph(g: Graph, *arguments: Value) -> Graph:
    need(g.depth < DEEPEST_NESTING)
    body = Graph(g.random, g)
    body.values += arguments
    grow(body, g.random.randint(1, 4))
    return body


def result_like(body: Graph, x: Value) -> str:
    """A value of the shape of x, within [-1, 1], that depends on the latest one."""
    last = body.values[-1]
    if last.shape == x.shape:
        return body.node("Tanh", last)
    total = body.node("ReduceSum", last, keepdims=0)
    mean = body.node("Div", total, body.real(max(1, *product(last.shape))))
    return body.node("Tanh", body.node("Add", body.with_shape(x.shape), mean))


def untyped(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


@operation(2)
def branch(g: Graph) -> Value:
    x, axis = g.pick_axis()
    sides = {}
    for side in "then_branch", "else_branch":
        body = subgraph(g, x)
        sides[side] = body.proto([], untyped([result_like(body, x)]))
    if g.random.random() < 0.5:
        condition = g.feed([g.random.random() < 0.5 for _ in range(RUNS)], bool)
    else:
        condition = g.node("Greater", g.size_of(x, axis), g.constant([2]))
    return g.define(g.node("If", condition, **sides), x.shape, 1)


@operation(2)
def loop(g: Graph) -> Value:
    states = [g.pick() for _ in range(g.random.randint(1, 2))]
    arguments = [Value(g.name("state"), x.shape, max(x.bound, 1)) for x in states]
    body = subgraph(g, *arguments)
    results = [result_like(body, x) for x in arguments]
    stacked = body.values[-1]
    # onnxruntime cannot tell the shape of what no trip has produced.
    stacks = g.random.random() < 0.5
    trips = tuple(g.random.randint(int(stacks), 3) for _ in range(RUNS))
    if stacks:
        results.append(body.node("Identity", stacked))
    index = describe(g.name("trip"), (), TensorProto.INT64)
    more = describe(g.name("more"), (), TensorProto.BOOL)
    again = describe(body.node("Identity", more.name), (), TensorProto.BOOL)
    inputs = [index, more, *untyped([x.name for x in arguments])]
    proto = body.proto(inputs, [again, *untyped(results)])
    g.node("Loop", g.feed(trips), "", *states, outputs=len(results), body=proto)
    names = g.nodes[-1].output
    if stacks:
        g.define(names[-1], (trips, *stacked.shape), stacked.bound)
    return [g.define(name, x.shape, x.bound) for name, x in zip(names, arguments, strict=False)][-1]


@operation(1)
def scan(g: Graph) -> Value:
    x, initial = g.pick(1), g.pick()
    need(min(x.shape[0]) > 0)
    state = Value(g.name("state"), initial.shape, max(initial.bound, 1))
    row = Value(g.name("row"), x.shape[1:], x.bound)
    body = subgraph(g, state, row)
    stacked = body.values[-1]
    results = [result_like(body, state), body.node("Identity", stacked)]
    proto = body.proto(untyped([state.name, row.name]), untyped(results))
    g.node(
        "Scan",
        initial,
        x,
        outputs=2,
        body=proto,
        num_scan_inputs=1,
        scan_input_directions=[g.random.randint(0, 1)],
    )
    last, rows = g.nodes[-1].output
    g.define(last, state.shape, 1)
    return g.define(rows, (x.shape[0], *stacked.shape), stacked.bound)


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
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    errors = onnxruntime.capi.onnxruntime_pybind11_state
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
