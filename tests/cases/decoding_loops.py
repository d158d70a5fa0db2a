"""Transformers that decode inside a Loop. A GPU keeps their caches in place, with room to grow."""

from dataclasses import dataclass

import numpy as np
import onnx

from tests.cases.formulas import softmax
from tests.cases.harness import Case, Run, cases, parse, uniform

LAYERS, HEADS, SHARED_HEADS = 2, 4, 2

# The clock makes the end depend on data. Masks and positions come from the cache's length.
LOOP = """g (int64 most, {T}[B,{new},{width}] x, bool[B,P] known, {ports},
           float[100] clock, float limit)
        => ({T}[B,?,{width}] y, {results}, {T}[?,B,{width}] all) {{
    y, mask, {finals}, late, all = Loop (most, yes, x, known, {starts}, clock) <body = body
            (int64 i, bool go, input, seen, {pasts}, time)
            => ({condition}, next, longer, {presents}, later, newest) {{
        {opening}
        size = Shape <end=2> (input)
        ones = Expand (yes, size)
        longer = Concat <axis=1> (seen, ones)
        visible = Unsqueeze (longer, middle)
        length = Shape <start=2, end=3> (past_k0)
        position = Cast <to={code}> (length)
        phase = Sin (position)
        h0 = Add (input, phase)
        {layers}
        {closing}
        next = Slice (h{count}, back, end, second)
        newest = Gather <axis=1> (next, slot0)
        later = Add (time, one)
        now = ReduceMax <keepdims=0> (later)
        again = Less (now, limit)
    }}>
}}"""

PROJECTIONS = "q# = MatMul (h#, wq#) k# = MatMul (h#, wk#) v# = MatMul (h#, wv#)"

OPERATOR = """
    mixed#, keys#, values# = Attention <q_num_heads=4, kv_num_heads=2, softcap={softcap}>
        (q#, k#, v#, full_mask#, past_k#, past_v#)"""

FULL_MASK = """
    rows# = Shape <start=1, end=2> (h#)
    mask_shape# = Concat <axis=0> (second, second, rows#, second)
    full_mask# = Expand (visible, mask_shape#)"""

# As PyTorch exports it: heads are repeated, and both q and k are scaled.
SPELLED_OUT = """
    q_split# = Reshape (q#, by_head) q_heads# = Transpose <perm=[0,2,1,3]> (q_split#)
    k_split# = Reshape (k#, by_shared) k_heads# = Transpose <perm=[0,2,1,3]> (k_split#)
    v_split# = Reshape (v#, by_shared) v_heads# = Transpose <perm=[0,2,1,3]> (v_split#)
    keys# = Concat <axis=2> (past_k#, k_heads#)
    values# = Concat <axis=2> (past_v#, v_heads#)
    k_apart# = Unsqueeze (keys#, third) k_twice# = Expand (k_apart#, twice)
    v_apart# = Unsqueeze (values#, third) v_twice# = Expand (v_apart#, twice)
    k_all# = Reshape (k_twice#, repeated) v_all# = Reshape (v_twice#, repeated)
    k_turned# = Transpose <perm=[0,1,3,2]> (k_all#)
    q_scaled# = Mul (q_heads#, root) k_scaled# = Mul (k_turned#, root)
    products# = MatMul (q_scaled#, k_scaled#)
    bias# = Where (visible, nothing, hidden)
    scores# = Add (products#, bias#)
    weights# = Softmax (scores#)
    sums# = MatMul (weights#, v_all#)
    by_token# = Transpose <perm=[0,2,1,3]> (sums#)
    mixed# = Reshape (by_token#, merged)"""


@dataclass
class Decoder:
    spelled_out: bool = False
    head_width: int = 32
    softcap: float = 0.0
    counted: bool = False
    stacked: bool = False  # one tensor holds every layer's keys and values
    prompted: bool = False  # the first trip has several tokens
    dtype: type = np.float32

    def case(self, name: str, rng: np.random.Generator, *runs: tuple[int, int, int]) -> Case:
        """Each run is a batch size, the length of the first cache and a number of trips."""
        width = HEADS * self.head_width
        weights = {
            f"w{kind}{layer}": uniform(rng, width, heads * self.head_width, dtype=self.dtype) / 8
            for layer in range(LAYERS)
            for kind, heads in (("q", HEADS), ("k", SHARED_HEADS), ("v", SHARED_HEADS))
        }
        return Case(name, self.model(weights), [self.run(rng, weights, *run) for run in runs])

    def model(self, weights: dict[str, np.ndarray]) -> onnx.ModelProto:
        size, code = self.head_width, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        element = onnx.TensorProto.DataType.Name(code).lower()
        attention = SPELLED_OUT if self.spelled_out else FULL_MASK + OPERATOR
        layer = f"{PROJECTIONS} {attention.format(softcap=self.softcap)} sum# = Add (h#, mixed#)"
        pasts = [f"past_{kind}{k}" for k in range(LAYERS) for kind in "kv"]
        presents = [f"{kind}{k}" for k in range(LAYERS) for kind in ("keys", "values")]
        cache = f"{element}[{f'{len(pasts)},' * self.stacked}B,{SHARED_HEADS},P,{size}]"
        opening = closing = ""
        if self.stacked:
            opening = " ".join(f"{past} = Gather (stack, slot{k})" for k, past in enumerate(pasts))
            closing = " ".join(f"{each}_slot = Unsqueeze ({each}, first)" for each in presents)
            closing += f" taller = Concat <axis=0> ({'_slot, '.join(presents)}_slot)"
            pasts, presents = ["stack"], ["taller"]
        graph = LOOP.format(
            T=element,
            code=code,
            new="S" if self.prompted else 1,
            width=HEADS * size,
            ports=", ".join(f"{cache} first_{past}" for past in pasts),
            results=", ".join(f"{cache.replace('P', '?')} last_{past}" for past in pasts),
            starts=", ".join(f"first_{past}" for past in pasts),
            finals=", ".join(f"last_{past}" for past in pasts),
            pasts=", ".join(pasts),
            presents=", ".join(presents),
            condition="go" if self.counted else "again",
            opening=opening,
            layers=" ".join(
                f"{layer} h{k + 1} = Tanh (sum#)".replace("#", str(k)) for k in range(LAYERS)
            ),
            closing=closing,
            count=LAYERS,
        )
        return parse(
            23,
            graph,
            **weights,
            **{f"slot{k}": k for k in range(2 * LAYERS)},
            **{"first": [0], "second": [1], "third": [2], "middle": [1, 2], "back": [-1]},
            end=[2**62],
            yes=True,
            one=np.float32(1),
            nothing=self.dtype(0),
            hidden=self.dtype(-np.inf),
            root=self.dtype(size**-0.25),
            by_head=[0, 0, HEADS, size],
            by_shared=[0, 0, SHARED_HEADS, size],
            twice=[1, 1, HEADS // SHARED_HEADS, 1, 1],
            repeated=[0, HEADS, -1, size],
            merged=[0, 0, HEADS * size],
        )

    def run(
        self,
        rng: np.random.Generator,
        weights: dict[str, np.ndarray],
        batch: int,
        length: int,
        trips: int,
    ) -> Run:
        size = self.head_width
        x = uniform(rng, batch, 5 if self.prompted else 1, HEADS * size, dtype=self.dtype)
        known = uniform(rng, batch, length) > -0.5
        past = uniform(rng, 2 * LAYERS, batch, SHARED_HEADS, length, size, dtype=self.dtype)
        h, mask, caches, newest = x.astype(float), known, list(past), []
        for _ in range(trips):
            mask = np.concatenate([mask, np.ones(h.shape[:2], bool)], 1)
            h = h + np.sin(caches[0].shape[2])
            for layer in range(LAYERS):
                q, *added = (
                    (h @ weights[f"w{kind}{layer}"]).reshape(*h.shape[:2], -1, size).swapaxes(1, 2)
                    for kind in "qkv"
                )
                for k, rows in enumerate(added, 2 * layer):
                    caches[k] = np.concatenate([caches[k], rows], 2)
                keys, values = np.repeat(caches[2 * layer :][:2], HEADS // SHARED_HEADS, 2)
                scores = q @ keys.swapaxes(2, 3) / size**0.5
                if self.softcap:
                    scores = np.tanh(scores / self.softcap) * self.softcap
                mixed = softmax(np.where(mask[:, None, None], scores, -np.inf), 3) @ values
                h = np.tanh(h + mixed.swapaxes(1, 2).reshape(h.shape))
            h = h[:, -1:]
            newest.append(h)
        most = trips if self.counted or trips == 0 else 1000
        inputs = [np.int64(most), x, known, *([past] if self.stacked else past)]
        outputs = [h, *([caches] if self.stacked else caches)]
        outputs.append(np.reshape(newest, (trips, batch, HEADS * size)))
        inputs += [np.zeros(100, np.float32), np.float32(trips)]
        return inputs, [np.array(each, self.dtype) for each in outputs]


DECODERS = {
    "attention_operator": Decoder(),
    "spelled_out_attention": Decoder(spelled_out=True),
    "counted_decoding": Decoder(counted=True, head_width=6),
    "capped_scores": Decoder(softcap=2.0),
    "stacked_cache": Decoder(spelled_out=True, stacked=True),
    "prompt_then_tokens": Decoder(prompted=True),
}


@cases
def decoders(rng):
    for name, decoder in DECODERS.items():
        yield decoder.case(name, rng, (1, 0, 70), (3, 130, 3), (2, 4, 0), (2, 1, 20))


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    return softmax(q @ k.swapaxes(1, 2) / q.shape[2] ** 0.5, 2) @ v if k.size else 0 * q


@cases
def attention_to_the_past(rng):
    """It reads the cache before that grows, so it may have no keys."""
    model = parse(
        23,
        """g (float[1,P,40] start, float[100] clock, float limit)
            => (float[1,?,40] rows, float[?,1,1,40] all) {
        rows, late, all = Loop ("", yes, start, clock) <body = body (int64 i, bool go, seen, time)
                => (again, longer, later, recalled) {
            recalled = Attention <q_num_heads=1, kv_num_heads=1> (query, seen, seen)
            row = Sub (query, recalled)
            longer = Concat <axis=1> (seen, row)
            later = Add (time, one)
            now = ReduceMax <keepdims=0> (later)
            again = Less (now, limit)
        }>
        }""",
        yes=True,
        one=np.float32(1),
        query=(query := uniform(rng, 1, 1, 40)),
    )

    def recall(length, trips):
        rows = start = uniform(rng, 1, length, 40)
        recalled = []
        for _ in range(trips):
            recalled.append(attend(query.astype(float), rows, rows))
            rows = np.concatenate([rows, query - recalled[-1]], 1)
        inputs = [start, np.zeros(100, np.float32), np.float32(trips)]
        return inputs, [np.float32(rows), np.float32(recalled)]

    yield Case("attention_to_the_past", model, [recall(0, 70), recall(3, 2)])


@cases
def keys_by_column(rng):
    """The keys grow along their last axis, and a second attention reads a sliding window."""
    model = parse(
        23,
        """g (float[1,40,P] k0, float[1,P,40] v0, float[100] clock, float limit)
            => (float[1,40,?] keys, float[1,?,40] values) {
        keys, values, late = Loop ("", yes, k0, v0, clock) <body = body
                (int64 i, bool go, k, v, time) => (again, wider, longer, later) {
            scores = MatMul (query, k)
            weights = Softmax (scores)
            mixed = MatMul (weights, v)
            row = Cos (mixed)
            longer = Concat <axis=1> (v, row)
            window = Slice (longer, back, end, second)
            recent = Attention <q_num_heads=1, kv_num_heads=1> (query, window, window)
            column = Transpose <perm=[0,2,1]> (recent)
            wider = Concat <axis=2> (k, column)
            later = Add (time, one)
            now = ReduceMax <keepdims=0> (later)
            again = Less (now, limit)
        }>
        }""",
        yes=True,
        one=np.float32(1),
        back=[-5],
        end=[2**62],
        second=[1],
        query=(query := uniform(rng, 1, 1, 40)),
    )

    def run(length, trips):
        k0, v0 = uniform(rng, 1, 40, length), uniform(rng, 1, length, 40)
        k, v = k0.astype(float), v0.astype(float)
        for _ in range(trips):
            v = np.concatenate([v, np.cos(softmax(query @ k, 2) @ v)], 1)
            k = np.concatenate([k, attend(query, v[:, -5:], v[:, -5:]).swapaxes(1, 2)], 2)
        inputs = [k0, v0, np.zeros(100, np.float32), np.float32(trips)]
        return inputs, [np.float32(k), np.float32(v)]

    yield Case("keys_by_column", model, [run(1, 70), run(9, 3)])


@cases
def decoding_without_a_cache(rng):
    """The rows of products grow, and the queries of attention."""
    model = parse(
        23,
        """g (float[B,P,40] start, float[40,40] open, float[100] clock, float limit)
            => (float[B,?,40] rows) {
        rows, late = Loop ("", yes, start, clock) <body = body (int64 i, bool go, seen, time)
                => (again, longer, later) {
            q = MatMul (seen, fixed)
            k = MatMul (seen, open)
            mixed = Attention <q_num_heads=1, kv_num_heads=1> (q, k, seen)
            mean = ReduceMean (mixed, second)
            row = Cos (mean)
            longer = Concat <axis=1> (seen, row)
            later = Add (time, one)
            now = ReduceMax <keepdims=0> (later)
            again = Less (now, limit)
        }>
        }""",
        yes=True,
        one=np.float32(1),
        second=[1],
        fixed=(fixed := uniform(rng, 40, 40) / 4),
    )

    def reread(batch, length, trips):
        start, weights = uniform(rng, batch, length, 40), uniform(rng, 40, 40) / 4
        rows = start.astype(float)
        for _ in range(trips):
            mean = attend(rows @ fixed, rows @ weights, rows).mean(1, keepdims=True)
            rows = np.concatenate([rows, np.cos(mean)], 1)
        return [start, weights, np.zeros(100, np.float32), np.float32(trips)], [np.float32(rows)]

    yield Case("decoding_without_a_cache", model, [reread(1, 1, 70), reread(3, 9, 20)])


@cases
def infinity_beyond_a_sum(rng):
    """A product's depth grows. It leaves out the newest row, which is infinite on the last trip."""
    model = parse(
        23,
        """g (float[P,40] start, float[100] clock, float limit) => (float[?,40,40] all) {
        rows, late, all = Loop ("", yes, start, clock) <body = body (int64 i, bool go, seen, time)
                => (again, longer, later, squares) {
            later = Add (time, one)
            now = ReduceMax <keepdims=0> (later)
            again = Less (now, limit)
            left = Sub (limit, now)
            row = Div (ramp, left)
            longer = Concat <axis=0> (seen, row)
            earlier = Slice (longer, first, back)
            turned = Transpose (earlier)
            squares = MatMul (turned, earlier)
        }>
        }""",
        yes=True,
        one=np.float32(1),
        first=[0],
        back=[-1],
        ramp=(ramp := np.linspace(1, 2, 40, dtype=np.float32)[None]),
    )

    def square(length, trips):
        start = abs(uniform(rng, length, 40))
        rows = np.concatenate([start, ramp / np.arange(trips - 1, 0, -1)[:, None]])
        squares = [rows[: length + k].T @ rows[: length + k] for k in range(trips)]
        return [start, np.zeros(100, np.float32), np.float32(trips)], [np.float32(squares)]

    yield Case("infinity_beyond_a_sum", model, [square(0, 70), square(3, 5)])
