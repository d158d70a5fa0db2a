"""Fits the costs in runtime_support/cuda/convolve*.cu to the times of tile_times.cpp."""

import sys


def layers() -> list[tuple[int, ...]]:
    """Batch, size, inputs, outputs, window, stride, and whether there is an addend."""
    found = []
    for batch in (1, 6, 32):
        found.append((batch, 224, 8, 64, 5, 2, 0))
        for size, width in [(56, 64), (28, 128), (14, 256), (7, 512)]:
            found.append((batch, size, 4 * width, width, 1, 1, 0))
            found.append((batch, size, width, width, 3, 1, 0))
            found.append((batch, size, width, 4 * width, 1, 1, 1))
            found.append((batch, size, 4 * width, 2 * width, 1, 1, 0))
    for batch in (1, 12):
        for size, width in [(112, 16), (56, 24), (28, 32), (14, 96), (7, 160)]:
            found.append((batch, size, width, 6 * width, 1, 1, 0))
            found.append((batch, size, 6 * width, width, 1, 1, 1))
    for rows, width in [(16, 128), (1, 768), (128, 384), (128, 768), (700, 384), (4096, 768)]:
        found.append((rows, 1, width, 3 * width, 1, 1, 0))
        found.append((rows, 1, width, width, 1, 1, 1))
        found.append((rows, 1, 4 * width, width, 1, 1, 1))
    return [*found, (1, 1, 2048, 1000, 1, 1, 0), (3200, 1, 512, 2048, 1, 1, 0)]


if __name__ == "__main__":
    for layer in layers():
        print(*layer, file=sys.stdout)
