"""Greedy decoding as one model: an exported step with a key-value cache, inside a Loop."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.compose

from tests.cases.harness import parse
from tests.models.exported import to_onnx
from tests.models.reference import ModelWithRuns, Registry, with_reference

# The step's nodes go at the start of the body. The loop ends once every row has the token `end`.
LOOP = """g (int64 most, int64 end, int64[batch, 1] first, int64[batch, known] known, {ports})
        => (int64[?, batch, 1] chosen) {{
    start = ReduceSum (known, last)
    t, m, p, {results}, chosen = Loop (most, yes, first, known, start, {caches}) <body = body
            (int64 i, bool go, step_tokens, seen, step_positions, {pasts})
            => ({condition}, token, step_mask, following, {presents}, yielded) {{
        token = ArgMax <axis=2, keepdims=0> (step_logits)
        yielded = Identity (token)
        following = Add (step_positions, one)
        ended = Equal (token, end)
        flags = Cast <to=6> (ended)
        all_ended = ReduceMin <keepdims=0> (flags)
        stop = Cast <to=9> (all_ended)
        again = Not (stop)
    }}>
}}"""

LONGER_MASK = """g () => () {
    size = Shape (step_tokens)
    ones = Expand (one, size)
    step_mask = Concat <axis=1> (seen, ones)
}"""


@dataclass
class Decoder:
    kind: str
    layers: int
    heads: int  # of keys and values
    head_width: int
    settings: dict[str, Any] = field(default_factory=dict)

    def names(self, prefix: str) -> list[str]:
        return [f"{prefix}{k}" for k in range(2 * self.layers)]

    def inputs(self, batch: int, known: int, most: int, end: int = -1) -> list[np.ndarray]:
        """The last row of a batch is padded on the left."""
        rng = np.random.default_rng(0)
        mask = np.ones((batch, known), np.int64)
        mask[1:][-1:, : known // 2] = 0
        shape = (2 * self.layers, batch, self.heads, known, self.head_width)
        first = rng.integers(1, 1000, (batch, 1))
        return [np.array(most), np.array(end), first, mask, *rng.standard_normal(shape, np.float32)]

    def export_step(self, opset: int, dynamo: bool) -> onnx.ModelProto:
        from tests.models import networks

        module = networks.decoder_step(self.kind, num_hidden_layers=self.layers, **self.settings)
        _, _, first, _, *past = self.inputs(2, 5, 0)
        example = (first, np.ones((2, 6), np.int64), np.full((2, 1), 5), *past)
        axes = {"tokens": {0: "batch"}, "mask": {0: "batch", 1: "all"}, "positions": {0: "batch"}}
        axes |= {name: {0: "batch", 2: "known"} for name in self.names("past")}
        return to_onnx(module, example, axes, ["logits", *self.names("present")], opset, dynamo)

    def in_loop(self, step: onnx.ModelProto, counted: bool = False) -> onnx.ModelProto:
        opset = next(each.version for each in step.opset_import if not each.domain)
        cache = f"float[batch, {self.heads}, known, {self.head_width}]"
        graph = LOOP.format(
            ports=", ".join(f"{cache} {name}" for name in self.names("cache")),
            caches=", ".join(self.names("cache")),
            results=", ".join(self.names("result")),
            pasts=", ".join(self.names("step_past")),
            presents=", ".join(self.names("step_present")),
            condition="go" if counted else "again",
        )
        model = parse(opset, graph, yes=True, one=1, last=[-1])
        inner = onnx.compose.add_prefix_graph(step.graph, "step_")
        body = model.graph.node[-1].attribute[0].g
        nodes = [*parse(opset, LONGER_MASK).graph.node, *inner.node, *body.node]
        body.ClearField("node")
        body.node.extend(nodes)
        model.graph.initializer.extend(inner.initializer)
        return model


def decoding(decoder: Decoder, opset: int, dynamo: bool) -> ModelWithRuns:
    model = decoder.in_loop(decoder.export_step(opset, dynamo))
    return with_reference(model, [decoder.inputs(1, 0, 70), decoder.inputs(3, 11, 20)])


SMALL = {"vocab_size": 2000, "hidden_size": 64, "num_attention_heads": 4, "initializer_range": 0.2}
GPT2 = Decoder("gpt2", 2, 4, 16, SMALL | {"bos_token_id": 0, "eos_token_id": 0})
LLAMA = Decoder("llama", 2, 2, 16, SMALL | {"num_key_value_heads": 2, "intermediate_size": 160})

MODELS: Registry = {
    "gpt2_decoding": partial(decoding, GPT2, 17, dynamo=False),
    "llama_decoding": partial(decoding, LLAMA, 21, dynamo=True),
}
