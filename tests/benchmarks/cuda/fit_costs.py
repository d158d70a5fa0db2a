"""Fits the costs of runtime_support/cuda/convolve_plan.h to a GPU.

nvcc -std=c++20 -Ibuild/include -Iruntime_support -o tile_times \\
    tests/benchmarks/cuda/tile_times.cpp -Lbuild/lib -lonnxc_cuda -lonnxc_runtime -lcublasLt
fit_costs.py layers | ./tile_times | fit_costs.py MULTIPROCESSORS
"""

import sys

import numpy as np
from scipy.optimize import least_squares

LINE_BYTES = 128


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


def fit(name: str, table: np.ndarray, multiprocessors: int) -> None:
    """Prints each variant's Cost, and how much the plans that they pick lose to the best."""
    table = table[table[:, 5] > 0]  # the others are cuBLASLt's
    rows, columns, depth, window, addend, height, width, _, _, resident, shares, time = table.T
    variants, first, variant = np.unique(table[:, 5:10], True, True, axis=0)
    layer = np.unique(table[:, :5], return_inverse=True, axis=0)[1]
    best = np.array([time[layer == k].min() for k in range(layer.max() + 1)])

    size = 2 if name == "fp16" else 4
    in_clusters = multiprocessors * 10 // 11 * (16 // shares * shares) // 16
    usable = np.where(shares > 2, in_clusters, multiprocessors)
    count = np.ceil(np.ceil(rows / height) * np.ceil(columns / width) * shares / usable)
    waves = np.ceil(count / resident)
    lines = np.ceil(np.ceil(depth * size / LINE_BYTES) / shares)
    traffic = size * (rows * (depth / window**2 + columns * (1 + addend)) + columns * depth)

    def estimate(costs: np.ndarray) -> np.ndarray:
        """As Plan::estimate(), plus what every plan pays alike."""
        wave, block, cluster, wave_line, block_line = costs[2:].reshape(-1, 5)[variant].T
        own = waves * wave + count * (block + cluster * (shares > 1))
        own += lines * np.hypot(waves * wave_line, count * block_line)
        return (own + costs[0] + costs[1] * traffic / 1e6) / 1e3

    weight = (best[layer] / time) ** 2  # hopeless plans need only stay so
    costs = least_squares(
        lambda costs: weight * np.log(estimate(costs) / time),
        np.full(2 + 5 * len(variants), 200.0),
        bounds=(0, np.inf),
    ).x
    for k in np.argsort(first):
        print(
            name, *variants[k].astype(int), costs[2:].reshape(-1, 5)[k].round().astype(int).tolist()
        )
    picked = [time[layer == k][estimate(costs)[layer == k].argmin()] for k in range(len(best))]
    print(
        f"{name} loses {np.mean(picked / best) - 1:.1%}, at worst {np.max(picked / best) - 1:.0%}"
    )


def main() -> None:
    if sys.argv[1] == "layers":
        print("\n".join(" ".join(map(str, layer)) for layer in layers()))
        return
    records = [line.split() for line in sys.stdin if line.strip()]
    for name in dict.fromkeys(record[0] for record in records):
        table = np.array([record[1:] for record in records if record[0] == name], float)
        fit(name, table, int(sys.argv[1]))


if __name__ == "__main__":
    main()
