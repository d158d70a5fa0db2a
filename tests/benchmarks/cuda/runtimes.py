"""Each way to run a workload, as a call that returns when the GPU has finished."""

import ctypes
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import helper

from samples.numpy_binding import onnxc_numpy as abi
from tests.benchmarks.cuda.workloads import Twin
from tests.benchmarks.timing import Unfit

DEVICE_MEMORY = 1


@dataclass
class Runtime:
    call: Callable[[], Any]
    result: Callable[[], np.ndarray]  # the first output of the last call
    memory: object = None  # owns what the call reads


@dataclass
class DeviceFloats:
    __cuda_array_interface__: dict[str, Any]


class Library:
    """A model called `workload`, whose outputs and inputs, but for scalars, are on the device."""

    def __init__(self, path: Path):
        self.library = ctypes.CDLL(str(path))
        self.library.workload_error.restype = ctypes.c_char_p
        self.library.workload_signature.restype = ctypes.POINTER(abi.Signature)
        self.model = ctypes.c_void_p()
        options = abi.Options(device_outputs=1)
        self.check(self.library.workload_create(ctypes.byref(options), ctypes.byref(self.model)))

    def check(self, status: int) -> None:
        if status:
            raise Unfit(self.library.workload_error(self.model).decode())

    def bind(self, arrays: list[np.ndarray]) -> Runtime:
        tensors = [torch.tensor(array, device="cuda" if array.ndim else "cpu") for array in arrays]
        inputs = (abi.Value * len(arrays))()
        for value, array, tensor in zip(inputs, arrays, tensors, strict=True):
            value.kind, value.type = abi.TENSOR, helper.np_dtype_to_tensor_dtype(array.dtype)
            value.rank, value.shape = array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape)
            value.memory, value.data = DEVICE_MEMORY * tensor.is_cuda, tensor.data_ptr()
        outputs = (abi.Value * self.library.workload_signature().contents.output_count)()
        output = outputs[0]
        run = self.library.workload_run
        counts = ctypes.c_size_t(len(arrays)), ctypes.c_size_t(len(outputs))
        arguments = self.model, inputs, counts[0], outputs, counts[1]

        def result() -> np.ndarray:
            if output.memory != DEVICE_MEMORY:
                return abi.to_array(output)
            shape = tuple(output.shape[: output.rank])
            view = {"shape": shape, "typestr": "<f4", "data": (output.data, False), "version": 2}
            return torch.as_tensor(DeviceFloats(view), device="cuda").cpu().numpy()

        return Runtime(lambda: self.check(run(*arguments)), result, tensors)


def set_precision(precision: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"


class PyTorch:
    """In fp16 and bf16 it is given inputs of that type, and returns it."""

    def __init__(self, twin: Twin, precision: str):
        dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
        # Tensor cores want channels last, and cuDNN's fp32 kernels do not.
        layout = torch.contiguous_format if precision == "fp32" else torch.channels_last

        def on_device(array: np.ndarray) -> torch.Tensor:
            tensor = torch.tensor(array, device="cuda")
            tensor = tensor.to(dtype) if tensor.is_floating_point() else tensor
            return tensor.contiguous(memory_format=layout) if tensor.ndim == 4 else tensor

        self.module = deepcopy(twin.module).eval().to("cuda", dtype, memory_format=layout)
        self.inputs = [on_device(array) for array in twin.inputs]
        self.arrange = twin.arrange

    def eager(self) -> Runtime:
        last = None

        def call() -> None:
            nonlocal last
            last = self.module(*self.inputs)
            torch.cuda.current_stream().synchronize()

        return Runtime(call, lambda: self.to_numpy(last))

    def graph(self, module: Any = None) -> Runtime:
        module = self.module if module is None else module
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                module(*self.inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            output = module(*self.inputs)
        wait = torch.cuda.current_stream().synchronize

        def call() -> None:
            graph.replay()
            wait()

        return Runtime(call, lambda: self.to_numpy(output), module)

    def compiled(self) -> Runtime:
        module = deepcopy(self.module)
        settings: dict[str, Any] = {"dynamic": False, "options": {"freezing": True}}
        with torch._inductor.config.patch(freezing=True):
            if hasattr(module, "trip"):  # unrolled, a long loop would take minutes to compile
                module.trip = torch.compile(module.trip, **settings)
                return self.graph(module)
            return self.graph(torch.compile(module, **settings))

    def to_numpy(self, output: Any) -> np.ndarray:
        return np.asarray(self.arrange(output).float().cpu())
