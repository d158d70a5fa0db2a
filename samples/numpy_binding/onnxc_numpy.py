"""Calls any model's shared library from numpy, through its self-describing C ABI.

    onnxc compile model.onnx -o libmodel.so
    outputs = Model("./libmodel.so", "model")(x=np.zeros((1, 3), np.float32))

It handles tensors of numbers and bools; onnxc/c_api.h also has strings and sequences.
"""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

ABI_VERSION, ABSENT, TENSOR = 1, 0, 1
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
DTYPES |= {12: "u4", 13: "u8"}
TYPES = {np.dtype(dtype): number for number, dtype in DTYPES.items()}


class Value(ctypes.Structure):
    _fields_ = [
        *((name, c_int32) for name in ("kind", "type", "memory", "rank")),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("tensors", c_void_p),
        ("length", c_int64),
    ]


class Port(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        *((name, c_int32) for name in ("type", "flags", "rank")),
        ("dims", c_void_p),
        ("key_type", c_int32),
        ("key_count", c_int64),
        ("keys", c_void_p),
    ]


class Signature(ctypes.Structure):
    _fields_ = [
        ("abi_version", c_int32),
        ("target", c_int32),
        ("name", c_char_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(Port)),
        ("output_count", c_size_t),
        ("outputs", POINTER(Port)),
    ]


class Options(ctypes.Structure):
    _fields_ = [
        ("threads", c_int32),
        ("seed", c_uint64),
        ("weights_path", c_char_p),
        ("thread_pool", c_void_p * 2),
        ("cuda_stream", c_void_p),
        ("device_outputs", c_int32),
    ]


class ModelError(Exception):
    pass


def to_value(array: np.ndarray) -> Value:
    """Borrows the array. A type without a number is left for the model to report."""
    shape = (c_int64 * array.ndim)(*array.shape)
    return Value(TENSOR, TYPES.get(array.dtype, 0), 0, array.ndim, shape, array.ctypes.data)


def to_array(value: Value) -> np.ndarray:
    """A copy, because the model's next run reuses the memory."""
    if value.kind != TENSOR or value.type not in DTYPES:
        raise ModelError("this binding returns only tensors of numbers and bools")
    array = np.empty(value.shape[: value.rank], DTYPES[value.type])
    ctypes.memmove(array.ctypes.data, value.data, array.nbytes)
    return array


class Model:
    def __init__(self, path: str, name: str, threads: int = 1, weights: str | None = None) -> None:
        library = ctypes.CDLL(path)
        read_signature, create, destroy, self._run, self._error = (
            library[f"{name}_{verb}"] for verb in ("signature", "create", "destroy", "run", "error")
        )
        read_signature.restype = POINTER(Signature)
        self._run.argtypes = [c_void_p, POINTER(Value), c_size_t, POINTER(Value), c_size_t]
        self._error.restype = c_char_p

        signature = read_signature().contents
        if signature.abi_version != ABI_VERSION:
            raise ModelError(f"{path} has ABI {signature.abi_version}, expected {ABI_VERSION}")
        self.inputs = [port.name.decode() for port in signature.inputs[: signature.input_count]]
        self.outputs = [port.name.decode() for port in signature.outputs[: signature.output_count]]

        self._handle = c_void_p()
        options = Options(threads=threads, weights_path=weights.encode() if weights else None)
        status = create(byref(options), byref(self._handle))
        weakref.finalize(self, destroy, self._handle)
        self._check(status)

    def __call__(self, /, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        if unknown := inputs.keys() - self.inputs:
            raise ModelError(f"unknown inputs {sorted(unknown)}; the model has {self.inputs}")
        arrays = {name: np.asarray(array, order="C") for name, array in inputs.items()}
        given = (Value * len(self.inputs))(
            *(to_value(arrays[name]) if name in arrays else Value(ABSENT) for name in self.inputs)
        )
        results = (Value * len(self.outputs))()
        self._check(self._run(self._handle, given, len(given), results, len(results)))
        return {
            name: to_array(value)
            for name, value in zip(self.outputs, results, strict=True)
            if value.kind != ABSENT
        }

    def _check(self, status: int) -> None:
        if status != 0:
            raise ModelError(self._error(self._handle).decode(errors="replace"))
