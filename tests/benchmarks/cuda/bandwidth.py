"""python -m tests.benchmarks.cuda.bandwidth: generated kernels against the GPU's copy bandwidth."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch

from tests.benchmarks.cuda.runtimes import Library
from tests.benchmarks.cuda.worker import median_seconds
from tests.cases.harness import parse
from tests.command import Onnxc

SECONDS = 0.03


@dataclass
class Kernel:
    """One node from x to y. The first size of x is left open."""

    node: str
    shape: tuple[int, ...]
    reference: Callable[..., torch.Tensor]
    rows: int = 0  # that the input `at` picks


KERNELS = {
    "GatherND, 1 KB rows, 1 GB out": Kernel(
        "GatherND (x, at)", (1 << 20, 256), lambda x, at: x[at[:, 0]], rows=1 << 20
    ),
    "Tanh": Kernel("Tanh (x)", (1 << 16, 1024), torch.tanh),
    "LayerNormalization, rows of 768": Kernel(
        "LayerNormalization (x, ones, ones)",
        (1 << 16, 768),
        lambda x: torch.layer_norm(x, [768]) + 1,
    ),
    "Softmax, rows of 77": Kernel("Softmax (x)", (1 << 20, 77), lambda x: x.softmax(1)),
    "Softmax, rows of 32,000": Kernel("Softmax (x)", (2048, 32_000), lambda x: x.softmax(1)),
    "Softmax, rows of 128,256": Kernel("Softmax (x)", (512, 128_256), lambda x: x.softmax(1)),
    "LogSoftmax, rows of 50,257": Kernel(
        "LogSoftmax (x)", (1024, 50_257), lambda x: x.log_softmax(1)
    ),
    "LayerNormalization, rows of 262,144": Kernel(
        "LayerNormalization (x, ones, ones)",
        (256, 1 << 18),
        lambda x: torch.layer_norm(x, [1 << 18]) + 1,
    ),
    "ReduceMax of rows": Kernel("ReduceMax (x, last)", (1 << 14, 4096), lambda x: x.amax(1)),
    "ReduceMax of columns": Kernel("ReduceMax (x, first)", (1 << 14, 4096), lambda x: x.amax(0)),
    "Transpose": Kernel("Transpose (x)", (8192, 8192), lambda x: x.T.contiguous()),
    "Transpose to channels last": Kernel(
        "Transpose <perm=[0,2,1]> (x)", (256, 64, 3136), lambda x: x.mT.contiguous()
    ),
}


def build(kernel: Kernel, folder: Path) -> Path:
    dims = ",".join(map(str, ["n", *kernel.shape[1:]]))
    inputs = f"float[{dims}] x" + (", int64[k,1] at" if kernel.rows else "")
    constants = {"ones": np.ones(kernel.shape[-1], np.float32), "first": [0], "last": [-1]}
    folder.mkdir()
    model = parse(21, f"g ({inputs}) => (y) {{ y = {kernel.node} }}", **constants)
    onnx.save(model, folder / "model.onnx")
    options = ["--target", "cuda", "--cuda-arch", "native", "--name", "workload"]
    Onnxc()("compile", folder / "model.onnx", "-o", folder / "libworkload.so", *options)
    return folder / "libworkload.so"


def seconds_in_pytorch(call: Callable[[], object]) -> float:
    return median_seconds(lambda: (call(), torch.cuda.synchronize()), SECONDS)


def measure(name: str, library: Path) -> None:
    """Prints a row of the table. The copy moves as many bytes as the kernel must."""
    kernel = KERNELS[name]
    inputs = [torch.randn(kernel.shape, device="cuda")]
    if kernel.rows:
        inputs.append(torch.randperm(kernel.rows, device="cuda")[:, None])
    runtime = Library(library).bind([tensor.cpu().numpy() for tensor in inputs])
    runtime.call()
    expected = kernel.reference(*inputs).flatten()
    actual = torch.from_numpy(runtime.result()).cuda().flatten()
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)

    source = torch.randn((inputs[0].numel() + expected.numel()) // 2, device="cuda")
    target = torch.empty_like(source)
    copy = seconds_in_pytorch(lambda: target.copy_(source))
    peer = seconds_in_pytorch(lambda: kernel.reference(*inputs))
    own = median_seconds(runtime.call, SECONDS)
    times = " | ".join(f"{seconds * 1e6:,.0f}" for seconds in (own, peer, copy))
    print(f"| {name} | {times} | {copy / own:.0%} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor() as pool:
        folders = [Path(root, str(number)) for number in range(len(KERNELS))]
        libraries = list(pool.map(build, KERNELS.values(), folders))
        print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n")
        print("| Kernel | onnxc, µs | PyTorch, µs | Copy, µs | Share of copy bandwidth |")
        print("|---|--:|--:|--:|--:|")
        for name, library in zip(KERNELS, libraries, strict=True):
            measure(name, library)


if __name__ == "__main__":
    main()
