"""Operations that hold subgraphs, which are random too."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.random_graphs.graph import (
    RUNS,
    Graph,
    Size,
    Value,
    describe,
    fixed,
    is_fixed,
    need,
    product,
    replaced,
)
from tests.random_graphs.operations import ONE, grow, operation

DEEPEST_NESTING = 2


def subgraph(g: Graph, *arguments: Value) -> Graph:
    need(g.depth < DEEPEST_NESTING)
    body = Graph(g.random, g)
    if g.random.random() < 0.5:
        # Work that no argument affects, and which a loop therefore hoists.
        grow(body, g.random.randint(1, 3))
    body.values += arguments
    grow(body, g.random.randint(1, 4))
    return body


def result_like(body: Graph, x: Value) -> str:
    """A value of the shape of x, within [-1, 1], that depends on a recent one."""
    ready = [value for value in body.values if value.shape == x.shape and value.bound <= 1]
    if ready and body.random.random() < 0.3:
        return body.node("Identity", body.random.choice(ready))  # has no memory of its own
    last = body.random.choice([body.values[-1], body.pick()])
    if last.shape == x.shape:
        return body.node("Tanh", last)
    total = body.node("ReduceSum", last, keepdims=0)
    mean = body.node("Div", total, body.real(max(1, *product(last.shape))))
    return body.node("Tanh", body.node("Add", body.with_shape(x.shape), mean))


def untyped(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


def computed(g: Graph, numbers: Sequence[int]) -> str:
    """A number for each run that comes from a tensor, so that a GPU's host does not know it."""
    return g.node("ReduceMax", g.feed([np.arange(-70, 1) + n for n in numbers]), keepdims=0)


@operation(2)
def branch(g: Graph) -> Value:
    x, axis = g.pick_axis()
    sides = {}
    for side in "then_branch", "else_branch":
        body = subgraph(g, x)
        sides[side] = body.proto([], untyped([result_like(body, x)]))
    taken = [g.random.randint(0, 1) for _ in range(RUNS)]
    source = g.random.choice(["input", "data", "size"])
    if source == "input":
        condition = g.feed(taken, bool)
    elif source == "data":
        condition = g.node("Greater", computed(g, taken), g.constant(0))
    else:
        condition = g.node("Greater", g.size_of(x, axis), g.constant([2]))
    return g.define(g.node("If", condition, **sides), x.shape, 1)


@operation(2)
def uneven_branch(g: Graph) -> Value:
    """The sides differ in their sizes, or in their ranks until a later node flattens them."""
    taken = [g.random.random() < 0.5 for _ in range(RUNS)]
    bodies = subgraph(g), subgraph(g)
    a, b = (body.pick() for body in bodies)
    first, second = (
        body.proto([], untyped([body.node("Identity", y)]))
        for body, y in zip(bodies, (a, b), strict=True)
    )
    name = g.node("If", g.feed(taken, bool), then_branch=first, else_branch=second)
    sizes = zip(a.shape, b.shape, strict=False)
    if a.rank != b.rank:
        name = g.node("Reshape", g.node("Neg", name), g.constant([-1]))
        sizes = [(product(a.shape), product(b.shape))]
    shape = tuple(tuple(map(int, np.where(taken, *pair))) for pair in sizes)
    return g.define(name, shape, max(a.bound, b.bound))


def run_loop(
    g: Graph,
    body: Graph,
    trips: Size,
    states: Sequence[Value | str],
    arguments: list[onnx.ValueInfoProto],
    results: list[onnx.ValueInfoProto],
) -> Sequence[str]:
    """Ends the loop by its trip count or by its condition, and returns its outputs."""
    index = describe(g.name("trip"), (), TensorProto.INT64)
    more = describe(g.name("more"), (), TensorProto.BOOL)
    if g.random.random() < 0.4:
        count = computed(g, trips)
    else:
        count = g.constant(trips[0]) if is_fixed(trips) else g.feed(trips)
    if g.random.random() < 0.6:
        controls = count, ""
        again = body.node("Identity", more.name)
    else:
        controls = g.random.choice(["", g.constant(9)]), g.node("Greater", count, g.constant(0))
        again = body.node("Less", body.node("Add", index.name, body.constant(1)), count)
    proto = body.proto([index, more, *arguments], [describe(again, (), TensorProto.BOOL), *results])
    g.node("Loop", *controls, *states, outputs=len(results), body=proto)
    return g.nodes[-1].output


def draw_trips(g: Graph, least: int) -> Size:
    if g.random.random() < 0.25:
        return fixed(g.random.randint(least, 3))
    return tuple(g.random.randint(least, 3) for _ in range(RUNS))


@operation(3)
def loop(g: Graph) -> Value:
    states = [g.pick() for _ in range(g.random.randint(1, 2))]
    arguments = [Value(g.name("state"), x.shape, max(x.bound, 1)) for x in states]
    body = subgraph(g, *arguments)
    results = [result_like(body, x) for x in arguments]
    if len(states) == 2 and states[0].shape == states[1].shape and g.random.random() < 0.5:
        arguments = [Value(x.name, x.shape, max(y.bound for y in arguments)) for x in arguments]
        results[1] = body.node("Identity", arguments[0])
    stacked = body.values[-1]
    # onnxruntime cannot tell the shape of what no trip has produced.
    stacks = g.random.random() < 0.5
    trips = draw_trips(g, int(stacks))
    if stacks:
        results.append(body.node("Identity", stacked))
    names = run_loop(g, body, trips, states, untyped([x.name for x in arguments]), untyped(results))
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


@operation(1)
def growing_loop(g: Graph) -> Value:
    """Each trip appends to the carried tensor, as to a cache."""
    x, axis = g.pick_axis()
    body, state, trips = subgraph(g), g.name("state"), draw_trips(g, 0)
    part = result_like(body, Value("", replaced(x.shape, axis, fixed(2))))
    grown = body.node("Concat", *g.random.sample([body.node("Neg", state), part], 2), axis=axis)
    (name,) = run_loop(g, body, trips, [x], untyped([state]), untyped([grown]))
    size = tuple(n + 2 * count for n, count in zip(x.shape[axis], trips, strict=True))
    return g.define(name, replaced(x.shape, axis, size), max(x.bound, 1))


@operation(1)
def updating_loop(g: Graph) -> Value:
    """Each trip changes a row of the carried tensor, which can happen in place."""
    x = g.pick(1)
    need(min(product(x.shape)) > 0)
    state = Value(g.name("state"), x.shape, max(x.bound, 1))
    body = subgraph(g, state)
    row = result_like(body, Value("", replaced(x.shape, 0, ONE)))
    changed = body.node("ScatterND", state, g.parameter([[g.random.choice([0, -1])]]), row)
    seen = body.values[-1]
    trips, results = draw_trips(g, 1), untyped([changed, body.node("Identity", seen)])
    last, rows = run_loop(g, body, trips, [x], untyped([state.name]), results)
    g.define(rows, (trips, *seen.shape), seen.bound)
    return g.define(last, x.shape, state.bound)


@operation(1)
def appending_loop(g: Graph) -> Value:
    x, held = g.pick(), g.name("held")
    body, trips = subgraph(g), draw_trips(g, 0)
    place = g.random.choice(["", body.constant(0), body.constant(-1)])
    longer = body.node("SequenceInsert", held, result_like(body, x), place)
    ports = [
        [helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)]
        for name in (held, longer)
    ]
    (name,) = run_loop(g, body, trips, [g.node("SequenceConstruct", x)], *ports)
    axis = g.random.randint(0, x.rank)
    shape = (*x.shape[:axis], tuple(n + 1 for n in trips), *x.shape[axis:])
    return g.define(
        g.node("ConcatFromSequence", name, axis=axis, new_axis=1), shape, max(x.bound, 1)
    )


@operation(1)
def sequence_map(g: Graph) -> Value:
    x, axis = g.pick_axis()
    need(min(product(x.shape)) > 0)
    item = Value(g.name("item"), replaced(x.shape, axis, ONE), x.bound)
    body = subgraph(g, item)
    y = body.values[-1]
    proto = body.proto(untyped([item.name]), untyped([body.node("Identity", y)]))
    mapped = g.node("SequenceMap", g.node("SplitToSequence", x, axis=axis), body=proto)
    name = g.node("ConcatFromSequence", mapped, axis=0, new_axis=1)
    return g.define(name, (x.shape[axis], *y.shape), y.bound)
