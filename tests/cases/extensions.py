"""Operators outside the standard, against onnxruntime, which defines them."""

import numpy as np
from onnx import TensorProto, helper

from tests.cases.harness import Case, cases, parse, random_bytes, uniform
from tests.models.reference import with_reference


def extension_case(name, inputs, nodes, feeds, **initializers):
    """Each node is "a, b = Op(x)", where "ms." stands for the domain. Every output is checked."""
    body = " ".join(nodes).replace("ms.", "com.microsoft.")
    model = parse(14, f"{name} ({inputs}) => () {{ {body} }}", **initializers)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for node in model.graph.node:
        model.graph.output.extend(
            map(helper.make_empty_tensor_value_info, filter(None, node.output))
        )
    return Case(name, *with_reference(model, feeds))


def scales(rng, *shape):
    return rng.uniform(0.005, 0.02, shape).astype(np.float32)


@cases
def fused(rng):
    nodes = [
        "gelu = ms.Gelu(x)",
        "biased = ms.BiasGelu(x, b)",
        "fast = ms.FastGelu(x)",
        "fast_biased = ms.FastGelu(x, b)",
        "quick = ms.QuickGelu(x)",
        "scores = ms.FusedMatMul<alpha=0.5, transB=1, transBatchA=0>(x, y)",
        "outer = ms.FusedMatMul<transA=1>(x, y)",
        "layer = LayerNormalization<epsilon=0.01>(x, g, b)",
        "rms = SimplifiedLayerNormalization<epsilon=0.01, stash_type=1>(x, g)",
        "skip = ms.SkipLayerNormalization(x, y, g)",
        'skip_biased, "", "", sum = ms.SkipLayerNormalization<epsilon=0.1>(x, y, g, b, g)',
        'skip_rms, "", "", rms_sum = ms.SkipSimplifiedLayerNormalization(x, y, g, b)',
        "e, lengths = ms.EmbedLayerNormalization(ids, mask, words, places, kinds, g, b, mask)",
        'unmasked, zeros = ms.EmbedLayerNormalization(ids, "", words, places, "", g, b)',
    ]
    feeds = [
        [
            *uniform(rng, 2, b, s, 12),
            rng.integers(0, 9, (b, s), np.int32),
            np.int32(np.arange(s) < s - np.arange(b)[:, None]),
        ]
        for b, s in [(3, 5), (1, 2)]
    ]
    inputs = "float[n, s, 12] x, float[n, s, 12] y, int32[n, s] ids, int32[n, s] mask"
    rows = {"words": (9,), "places": (6,), "kinds": (2,), "g": (), "b": ()}
    weights = {name: uniform(rng, *shape, 12) for name, shape in rows.items()}
    yield extension_case("fused", inputs, nodes, feeds, **weights)


@cases
def qlinear(rng):
    a, b, result = "a, sa, za", "b, sb, zb", "sy, zy"
    nodes = [
        f"sum = ms.QLinearAdd({a}, {b}, {result})",
        f"product = ms.QLinearMul({a}, {b}, {result})",
        f"sigmoid = ms.QLinearSigmoid({a}, {result})",
        f"leaky = ms.QLinearLeakyRelu<alpha=0.3>({a}, {result})",
        f"softmax = ms.QLinearSoftmax<axis=1, opset=13>({a}, unit, lowest)",
        f"flat_softmax = ms.QLinearSoftmax<axis=2, opset=11>({a}, unit, lowest)",
        f"mean = ms.QLinearGlobalAveragePool<channels_last=0>({a}, {result})",
        f"pool = ms.QLinearAveragePool<kernel_shape=[2, 3], pads=[0, 1, 0, 1]>({a}, {result})",
        f"joined = ms.QLinearConcat<axis=-3>({result}, {a}, {b}, a, {result})",
        f"chosen = ms.QLinearWhere(c, {a}, {b}, {result})",
        f"gemm = ms.QGemm<transB=1, alpha=0.5>(m, sa, za, w, sw, zw, bias, {result})",
        "real_gemm = ms.QGemm<transB=1>(m, sa, za, w, sw, zw)",
        f"real = ms.DequantizeLinear({a})",
        f"again = ms.QuantizeLinear(real, {result})",
    ]
    for dtype, name in (np.uint8, "uint8"), (np.int8, "int8"):
        feeds = [
            [
                *random_bytes(rng, dtype, 2, n, 3, 2, 4),
                rng.random((n, 3, 2, 4)) < 0.5,
                random_bytes(rng, dtype, n, 6),
            ]
            for n in (2, 1)
        ]
        images = "[n, 3, 2, 4]"
        inputs = f"{name}{images} a, {name}{images} b, bool{images} c, {name}[n, 6] m"
        lowest = np.iinfo(dtype).min
        constants = {
            **{f"s{k}": scales(rng) for k in "aby"},
            **{f"z{k}": dtype(lowest + rng.integers(100, 150)) for k in "aby"},
            "unit": np.float32(1 / 256),
            "lowest": dtype(lowest),
            "w": random_bytes(rng, np.int8, 5, 6) // 2,
            "sw": scales(rng, 5),
            "zw": np.zeros(5, np.int8),
            "bias": rng.integers(-999, 999, 5, np.int32),
        }
        yield extension_case(f"qlinear_{name}", inputs, nodes, feeds, **constants)


@cases
def quantized_weights(rng):
    nodes = [
        "dynamic = ms.DynamicQuantizeMatMul(x, w, sw, zw, bias)",
        "q, sq, zq = DynamicQuantizeLinear(x)",
        "real = ms.MatMulIntegerToFloat(q, w, sq, sw, zq)",
        "four = ms.MatMulNBits<K=40, N=6, bits=4, block_size=16>(x, nibbles, sb)",
        'shifted = ms.MatMulNBits<K=40, N=6, bits=4, block_size=16>(x, nibbles, sb, zb, "", bias)',
        "attended = ms.QAttention<num_heads=2>(q, w, bias, sq, sw, lengths, zq, zw)",
    ]
    feeds = [[uniform(rng, n, s, 40), np.int32(s - np.arange(n))] for n, s in [(2, 3), (1, 1)]]
    yield extension_case(
        "quantized_weights",
        "float[n, s, 40] x, int32[n] lengths",
        nodes,
        feeds,
        w=random_bytes(rng, np.int8, 40, 6) // 2,
        sw=scales(rng, 6),
        zw=np.zeros(6, np.int8),
        bias=uniform(rng, 6),
        nibbles=random_bytes(rng, np.uint8, 6, 3, 8),
        sb=scales(rng, 18),
        zb=random_bytes(rng, np.uint8, 12),
    )


@cases
def quantized_embeddings(rng):
    def gather(name, attributes, data, *rest):
        return f"{name} = ms.GatherBlockQuantized<{attributes}>({data}, ids, {', '.join(rest)})"

    nodes = [
        gather("plain", "block_size=16", "bytes", "three"),
        gather("shifted", "block_size=16", "bytes", "three", "zeros"),
        gather("whole", "bits=8, block_size=16", "bytes", "two", "zeros"),
        gather("crumbs", "bits=2, block_size=16, quantize_axis=-1", "bytes", "six", "zeros"),
        gather("signed", "block_size=16", "nibbles", "two", "zero_nibbles"),
        gather("columns", "block_size=16, gather_axis=1, quantize_axis=0", "nibbles", "by_column"),
        gather("halves", "block_size=0", "eights", "single"),
    ]
    int4, float8 = map(
        helper.tensor_dtype_to_np_dtype, [TensorProto.INT4, TensorProto.FLOAT8E4M3FN]
    )
    yield extension_case(
        "quantized_embeddings",
        "int64[n, s] ids",
        nodes,
        [[rng.integers(-9, 9, size)] for size in ((2, 5), (1, 1))]
        + [[np.array([[30, -30, 8, 2**62]])]],
        bytes=random_bytes(rng, np.uint8, 9, 24),
        zeros=random_bytes(rng, np.uint8, 9, 2),
        nibbles=rng.integers(-8, 8, (9, 21)).astype(int4),
        zero_nibbles=rng.integers(-8, 8, (9, 2)).astype(int4),
        eights=uniform(rng, 9, 5).astype(float8),
        two=scales(rng, 9, 2),
        three=scales(rng, 9, 3),
        six=scales(rng, 9, 6),
        by_column=scales(rng, 1, 21),
        single=np.float16([[0.3]]),
    )


@cases
def quantized_lstm(rng):
    """onnxruntime quantises the activations too, which is exact for one step on whole numbers."""
    node = """y, h, c = ms.DynamicQuantizeLSTM<hidden_size=3, direction="bidirectional">
        (x, w, r, b, "", h0, "", "", sw, zw, sr, zr)"""
    x, h0 = np.float32([[[0, 255, 7, 90]]]), np.float32([[[255, 0, 3]], [[9, 255, 0]]])
    yield extension_case(
        "quantized_lstm",
        "float[1, 1, 4] x, float[2, 1, 3] h0",
        [node],
        [[x, h0]],
        w=random_bytes(rng, np.uint8, 2, 4, 12),
        r=random_bytes(rng, np.uint8, 2, 3, 12),
        b=uniform(rng, 2, 24),
        sw=scales(rng, 2) / 255,
        zw=np.uint8([120, 131]),
        sr=scales(rng, 2, 12) / 255,
        zr=np.full((2, 12), 128, np.uint8),
    )


@cases
def attention(rng):
    heads = "num_heads=2"
    nodes = [
        f"plain = ms.Attention<{heads}>(x, w, b)",
        f"by_length = ms.Attention<{heads}, scale=0.3>(x, w, b, lengths)",
        f"causal = ms.Attention<{heads}, unidirectional=1>(x, w, b, mask)",
        f'uneven = ms.Attention<{heads}, qkv_hidden_sizes=[6, 6, 12]>(x, w, b, "", "", extra)',
        f"multi = ms.MultiHeadAttention<{heads}>(x, y, y, b, mask, extra)",
        f"cross = ms.MultiHeadAttention<{heads}>(x, past, past)",
        f"""cached, keys, values = ms.MultiHeadAttention<{heads}, unidirectional=1>
            (x, y, x, "", "", "", past, past)""",
        f"""longer, more_keys, more_values = ms.MultiHeadAttention<{heads}>
            (x, past, past, "", "", "", keys, values)""",
        "whole = ms.RotaryEmbedding(x, positions, cosines, sines)",
        "offset = ms.RotaryEmbedding<interleaved=1>(past, start, cosines, sines)",
        """part = ms.RotaryEmbedding<num_heads=1, rotary_embedding_dim=4>
            (x, positions, cosines, sines)""",
    ]
    feeds = []
    for n, s, p in (2, 5, 3), (1, 2, 4):
        lengths = np.int32(s - np.arange(n))
        mask = np.int32(np.arange(s) < lengths[:, None])
        extra, past = uniform(rng, n, 2, s, s), uniform(rng, n, 2, p, 4)
        positions = rng.integers(0, 9, (n, s))
        feeds.append([*uniform(rng, 2, n, s, 8), lengths, mask, extra, past, positions])
    inputs = """float[n, s, 8] x, float[n, s, 8] y, int32[n] lengths, int32[n, s] mask,
        float[n, 2, s, s] extra, float[n, 2, p, 4] past, int64[n, s] positions"""
    yield extension_case(
        "attention_extensions",
        inputs,
        nodes,
        feeds,
        w=uniform(rng, 8, 24),
        b=uniform(rng, 24),
        cosines=uniform(rng, 9, 2),
        sines=uniform(rng, 9, 2),
        start=np.array([2]),
    )


@cases
def grouped_queries(rng):
    heads, cache = "num_heads=4, kv_num_heads=2", "past, past, lasts, total"
    nodes = [
        f"y, keys, values = ms.GroupQueryAttention<{heads}>(q, k, k, {cache})",
        f"""z, turned, kept = ms.GroupQueryAttention<{heads}, do_rotary=1, scale=0.2, softcap=2.0,
            local_window_size=3>(packed, "", "", {cache}, cosines, sines)""",
    ]
    feeds = [
        [
            *(uniform(rng, len(lasts), s, width) for width in (64, 32, 128)),
            uniform(rng, len(lasts), 2, p, 16),
            np.int32(lasts),
            np.array(p + s, np.int32),
        ]
        for s, p, lasts in [(5, 0, [4, 4]), (1, 5, [5, 5]), (3, 2, [4])]
    ]
    inputs = """float[n, s, 64] q, float[n, s, 32] k, float[n, s, 128] packed,
        float[n, 2, p, 16] past, int32[n] lasts, int32 total"""
    tables = {name: uniform(rng, 9, 8) for name in ("cosines", "sines")}
    yield extension_case("grouped_queries", inputs, nodes, feeds, **tables)


@cases
def scikit_learn_operators(rng):
    settings = [
        (0, 1, 'tokenexp = "[a-z]+"'),
        (1, 2, r'tokenexp = "\\b\\w+\\b"'),
        (0, 2, 'tokenexp = "a|ab|b+c|é."'),
        (0, 1, 'tokenexp = "^a|b*"'),
        (1, 1, 'tokenexp = "."'),
        (0, 1, 'separators = [""]'),
        (0, 1, 'separators = [" ", "[,.]", "^b"]'),
        (1, 2, 'separators = ["ab|a", " +"]'),
    ]
    nodes = [
        f'y{k} = ms.Tokenizer<mark = {mark}, mincharnum = {least}, pad_value = "#", {how}>(x)'
        for k, (mark, least, how) in enumerate(settings)
    ]
    nodes += ["hashes = ms.MurmurHash3<positive = 0, seed = 7>(x)"]
    texts = ["".join(rng.choice(list("aabbcé語 ,.\n"), length)) for length in range(40)]
    feeds = [[np.array(rows, object).reshape(-1, 2)] for rows in (texts, ["", ""])]
    yield extension_case("tokens", "string[n, 2] x", nodes, feeds)

    nodes = [
        'distances = ms.CDist<metric = "euclidean">(a, b)',
        'squares = ms.CDist<metric = "sqeuclidean">(a, b)',
        "of_floats = ms.MurmurHash3(a)",
        "of_integers = ms.MurmurHash3<seed = 3>(k)",
    ]
    feeds = [[uniform(rng, n, 19), uniform(rng, 5, 19), rng.integers(-9, 2**40, n)] for n in (7, 1)]
    inputs = "float[n, 19] a, float[5, 19] b, int64[n] k"
    yield extension_case("distances_and_hashes", inputs, nodes, feeds)
