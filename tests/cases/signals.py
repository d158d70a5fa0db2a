"""Fourier transforms at smooth, prime and padded lengths, and window functions."""

from functools import partial

import numpy as np
from onnx import TensorProto

from tests.cases.builder import Builder
from tests.cases.harness import cases

TRANSFORMS = {(0, 0): np.fft.fft, (1, 0): np.fft.ifft, (0, 1): np.fft.rfft, (1, 1): np.fft.irfft}


def to_numbers(x):
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def to_components(y):
    return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y[..., None]


def dft(x, length=None, axis=-2, *, transform):
    return to_components(transform(to_numbers(x), length, int(axis) % x.ndim))


def stft(x, step, window, transform):
    frames = np.lib.stride_tricks.sliding_window_view(to_numbers(x), len(window), 1)[:, ::step]
    return to_components(transform(frames * window))


@cases
def transforms(rng):
    lengths = 2, 7, 16, 45, 400, 1009
    g = Builder(rng, 20, runs=len(lengths))
    length, axis = g.input(1, 12, 3, 64, 11, 30), g.input(0, 1, -2, -3, 1, 0)
    for (inverse, onesided), transform in TRANSFORMS.items():
        x = g.random((2, 1, 3, 2, 1, 2), lengths, 1 if onesided and not inverse else 2)
        flags = {"inverse": inverse, "onesided": onesided}
        g.check("DFT", [x], partial(dft, transform=transform), **flags)
        g.check("DFT", [x, length, axis], partial(dft, transform=transform), **flags)
    yield g.case("dft_20")

    g = Builder(rng, 17)
    x = g.random((2, 0), (6, 13), 3, 1, dtype=np.float64)
    g.check("DFT", [x], partial(dft, axis=1, transform=np.fft.fft))
    step, window = g.input(3, 1), g.random((8, 7))
    g.check("STFT", [g.random(2, (30, 7), 1), step, window], partial(stft, transform=np.fft.rfft))
    g.check(
        "STFT",
        [g.random(1, (9, 20), 2), step, None, 5],
        lambda x, step, length: stft(x, step, np.ones(length), np.fft.fft),
        onesided=0,
    )
    yield g.case("dft_and_stft_17")


@cases
def windows(rng):
    def hamming(size):
        return 25 / 46 - 21 / 46 * np.cos(np.linspace(0, 2 * np.pi, size))

    g = Builder(rng, 17, runs=3)
    size = g.input(8, 0, 5, dtype=np.int32)
    for op_type, window in {
        "Hann": np.hanning,
        "Hamming": hamming,
        "Blackman": np.blackman,
    }.items():
        g.check(f"{op_type}Window", [size], lambda n, w=window: np.float32(w(n + 1)[:-1]))
        g.check(
            f"{op_type}Window",
            [size],
            lambda n, w=window: np.float32(w(n)),
            periodic=0,
            output_datatype=TensorProto.FLOAT,
        )
    yield g.case("windows")
