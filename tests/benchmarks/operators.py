"""Single operators at odd, small and large sizes."""

from functools import partial

import numpy as np
import onnx

from tests.cases.harness import parse
from tests.models.inputs import normal
from tests.models.reference import ModelWithRuns, Registry, with_reference

Shape = tuple[int, ...]


def single(node: str, inputs: list[Shape], constants: dict[str, object]) -> ModelWithRuns:
    """`node` reads x0, x1, ... and writes y. A constant that is a tuple is a shape to fill."""
    ports = ", ".join(f"float{list(shape)} x{k}" for k, shape in enumerate(inputs))
    values = {
        name: normal(*value, scale=0.1, seed=9) if isinstance(value, tuple) else value
        for name, value in constants.items()
    }
    model = parse(21, f"single ({ports}) => (float[] y) {{ {node} }}", **values)
    feeds = [normal(*shape, seed=k) for k, shape in enumerate(inputs)]
    return with_reference(onnx.shape_inference.infer_shapes(model), [feeds])


MODELS: Registry = {}


def add(name: str, node: str, *inputs: Shape, **constants: object) -> None:
    label = f"{name}_{'x'.join(map(str, inputs[0]))}"
    MODELS[label] = partial(single, node, list(inputs), constants)


def four_bit_product(rows: int, size: int = 2048, block: int = 32) -> ModelWithRuns:
    """As MatMulNBits, whose arithmetic onnxruntime leaves in float32."""
    rng = np.random.default_rng(0)
    model = parse(
        21,
        f"""four_bit (float[{rows}, {size}] x) => (float[{rows}, {size}] y) {{
            y = com.microsoft.MatMulNBits <K = {size}, N = {size}, block_size = {block}> (x, w, s)
        }}""",
        w=rng.integers(0, 256, (size, size // block, block // 2), np.uint8),
        s=normal(size * size // block, scale=0.01),
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return with_reference(model, [[normal(rows, size)]])


for rows in 1, 77:
    MODELS[f"matmul_4bit_{rows}x2048"] = partial(four_bit_product, rows)

for image in (1, 24, 37, 53), (1, 128, 56, 56):
    c = image[1]
    same = "pads = [1,1,1,1]"
    add("conv3x3", f"y = Conv <{same}> (x0, w, b)", image, w=(c, c, 3, 3), b=(c,))
    add("conv1x1", "y = Conv (x0, w, b)", image, w=(2 * c, c, 1, 1), b=(2 * c,))
    add("depthwise", f"y = Conv <{same}, group = {c}> (x0, w)", image, w=(c, 1, 3, 3))
    add("grouped", f"y = Conv <{same}, group = 4> (x0, w)", image, w=(c, c // 4, 3, 3))
    add("dilated", "y = Conv <dilations = [2,2]> (x0, w)", image, w=(c, c, 3, 3))
    add(
        "transposed", f"y = ConvTranspose <{same}, strides = [2,2]> (x0, w)", image, w=(c, 16, 4, 4)
    )
    for name, node in [
        ("depthwise_dilated", f"Conv <pads = [2,2,2,2], dilations = [2,2], group = {c}>"),
        ("depthwise_transposed", f"ConvTranspose <{same}, strides = [2,2], group = {c}>"),
    ]:
        add(name, f"y = {node} (x0, w)", image, w=(c, 1, 3, 3))
    add("max_pool", f"y = MaxPool <{same}, kernel_shape = [3,3], strides = [2,2]> (x0)", image)
    add("average_pool", f"y = AveragePool <{same}, kernel_shape = [3,3]> (x0)", image)
    add("global_pool", "y = GlobalAveragePool (x0)", image)
    for mode in "nearest", "linear":
        twice = np.float32([1, 1, 2, 2])
        add(f"resize_{mode}", f'y = Resize <mode = "{mode}"> (x0, , s)', image, s=twice)
    add("channels_last", "y = Transpose <perm = [0,2,3,1]> (x0)", image)
    add("instance_norm", "y = InstanceNormalization (x0, s, b)", image, s=(c,), b=(c,))

add("vectors_by_matrices", "y = MatMul (x0, x1)", (64, 1, 77), (64, 77, 100))
add("vectors_by_matrices", "y = MatMul (x0, x1)", (12, 1, 512), (12, 512, 64))
add("conv1d", "y = Conv <pads = [3,3]> (x0, w)", (1, 64, 1001), w=(64, 64, 7))

for block in (3, 17, 37), (32, 128, 384):
    width = block[-1]
    for axis in range(3):
        add(f"sum_axis{axis}", "y = ReduceSum (x0, axes)", block, axes=[axis])
    add("max_axis2", "y = ReduceMax (x0, axes)", block, axes=[2])
    add("argmax", "i = ArgMax <axis = 2> (x0) y = Cast <to = 1> (i)", block)
    add("transpose", "y = Transpose <perm = [0,2,1]> (x0)", block)
    add("concat", "y = Concat <axis = 2> (x0, x1)", block, block)
    add("softmax", "y = Softmax (x0)", block)
    add("layer_norm", "y = LayerNormalization (x0, s, b)", block, s=(width,), b=(width,))
    add("gelu", "y = Gelu (x0)", block)
    add("top_k", "y, i = TopK (x0, k)", block, k=[5])
    add("batched_matmul", "y = MatMul (x0, x1)", block, (block[0], width, block[1]))

for rows, depth, columns in (1, 2048, 1000), (5, 333, 77), (4096, 64, 3), (1024, 1024, 1024):
    add(f"matmul_n{columns}", "y = MatMul (x0, w)", (rows, depth), w=(depth, columns))

# Convolutions as speech, segmentation and video networks use them.
add(
    "conv1d_dilated",
    "y = Conv <pads = [15,15], dilations = [3]> (x0, w)",
    (1, 64, 2000),
    w=(64, 64, 11),
)
add("conv1d_strided", "y = Conv <strides = [5]> (x0, w)", (1, 1, 16000), w=(512, 1, 10))
add("depthwise1d", "y = Conv <pads = [15,15], group = 256> (x0, w)", (1, 256, 300), w=(256, 1, 31))
add("transposed1d", "y = ConvTranspose <strides = [8]> (x0, w)", (1, 256, 100), w=(256, 128, 16))
add("conv3d", "y = Conv <pads = [1,1,1,1,1,1]> (x0, w)", (1, 32, 8, 28, 28), w=(32, 32, 3, 3, 3))
add("conv5x5", "y = Conv <pads = [2,2,2,2]> (x0, w)", (1, 48, 35, 35), w=(64, 48, 5, 5))
add("conv_to_one", "y = Conv <pads = [1,1,1,1]> (x0, w)", (1, 32, 128, 128), w=(1, 32, 3, 3))
add("patches", "y = Conv <strides = [16,16]> (x0, w)", (1, 3, 224, 224), w=(192, 3, 16, 16))
add(
    "groups32",
    "y = Conv <pads = [1,1,1,1], group = 32> (x0, w)",
    (1, 128, 56, 56),
    w=(128, 4, 3, 3),
)
add(
    "depthwise7x7",
    "y = Conv <pads = [3,3,3,3], group = 96> (x0, w)",
    (1, 96, 56, 56),
    w=(96, 1, 7, 7),
)
UPSAMPLE = "y = ConvTranspose <pads = [1,1,1,1], strides = [2,2], output_padding = [1,1]> (x0, w)"
add("transposed3x3", UPSAMPLE, (1, 128, 32, 32), w=(128, 64, 3, 3))
add("transposed_to_rgb", UPSAMPLE, (1, 32, 64, 64), w=(32, 3, 3, 3))
add("blur", "y = Conv <pads = [2,2,2,2], group = 3> (x0, w)", (1, 3, 200, 300), w=(3, 1, 5, 5))
add("matmul_inputs", "y = MatMul (x0, x1)", (512, 512), (512, 512))
add("matmul_tiny_batches", "y = MatMul (x0, x1)", (1000, 4, 4), (1000, 4, 4))
add("matrix_vector", "y = MatMul (x0, x1)", (1000, 1000), (1000,))
add("vector_matrix", "y = MatMul (x0, x1)", (1, 1000), (1000, 1000))
add("gemm_transposed", "y = Gemm <transA = 1> (x0, x1)", (300, 200), (300, 100))

FEATURES = 1, 32, 61, 75
for name, node, constants in [
    ("pad_reflect", 'y = Pad <mode = "reflect"> (x0, p)', {"p": [0, 0, 3, 3] * 2}),
    ("pad_edge", 'y = Pad <mode = "edge"> (x0, p)', {"p": [0, 0, 1, 1] * 2}),
    (
        "space_to_depth",
        "p = Pad (x0, s) y = SpaceToDepth <blocksize = 2> (p)",
        {"s": [0] * 6 + [1, 1]},
    ),
    ("depth_to_space", 'y = DepthToSpace <blocksize = 4, mode = "CRD"> (x0)', {}),
    ("resize_cubic", 'y = Resize <mode = "cubic"> (x0, , , s)', {"s": [1, 32, 90, 100]}),
    ("resize_down", 'y = Resize <mode = "nearest"> (x0, , , s)', {"s": [1, 32, 40, 50]}),
    ("lrn", "y = LRN <size = 5> (x0)", {}),
    ("group_norm", "y = GroupNormalization <num_groups = 8> (x0, s, s)", {"s": (32,)}),
    ("prelu", "y = PRelu (x0, s)", {"s": (32, 1, 1)}),
    ("channel_softmax", "y = Softmax <axis = 1> (x0)", {}),
    ("channel_argmax", "i = ArgMax <axis = 1> (x0) y = Cast <to = 1> (i)", {}),
    ("pool_3d", "u = Unsqueeze (x0, a) y = MaxPool <kernel_shape = [2,2,2]> (u)", {"a": [0]}),
    ("grid_sample", "y = GridSample (x0, g)", {"g": (1, 50, 50, 2)}),
]:
    add(name, node, FEATURES, **constants)

MATRIX = 301, 517
POSITIONS = np.random.default_rng(0).integers(0, 301, MATRIX)
for name, node, constants in [
    ("power", "a = Abs (x0) y = Pow (a, p)", {"p": np.float32(1.7)}),
    ("mish", "y = Mish (x0)", {}),
    ("elu", "y = Elu (x0)", {}),
    ("arctangent", "y = Atan (x0)", {}),
    ("log_softmax", "y = LogSoftmax (x0)", {}),
    ("where", "c = Less (x0, z) y = Where (c, z, x0)", {"z": (517,)}),
    ("cumsum_axis0", "y = CumSum (x0, a)", {"a": 0}),
    ("cumsum_axis1", "y = CumSum (x0, a)", {"a": 1}),
    ("tile", "y = Tile (x0, r)", {"r": [2, 3]}),
    ("reverse", "y = Slice (x0, a, b, one, a)", {"a": [-1], "b": [-999], "one": [1]}),
    ("gather_axis1", "y = Gather <axis = 1> (x0, i)", {"i": POSITIONS[0]}),
    ("gather_elements", "y = GatherElements (x0, i)", {"i": POSITIONS}),
    ("scatter_add", 'y = ScatterElements <reduction = "add"> (x0, i, x0)', {"i": POSITIONS}),
    ("non_zero", "r = Relu (x0) i = NonZero (r) y = Cast <to = 1> (i)", {}),
    ("sort", "y, i = TopK (x0, k)", {"k": [517]}),
    ("triangle", "y = Trilu (x0)", {}),
    ("dft", "u = Unsqueeze (x0, a) y = DFT (u, n)", {"a": [2], "n": 512}),
]:
    add(name, node, MATRIX, **constants)

for batch in 1, 5:
    both = 'hidden_size = 100, direction = "bidirectional"'
    for cell, gates in ("GRU", 300), ("LSTM", 400):
        weights = {"w": (2, gates, 40), "r": (2, gates, 100)}
        add(cell.lower(), f"y = {cell} <{both}> (x0, w, r)", (77, batch, 40), **weights)
