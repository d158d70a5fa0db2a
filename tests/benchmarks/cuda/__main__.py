"""Checks results, then times onnxc and PyTorch in alternation on the GPU."""

import argparse
import fnmatch
import multiprocessing
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks import report
from tests.benchmarks.cuda.worker import TOLERANCES, Job, Row, build, work
from tests.benchmarks.cuda.workloads import SUITES, WORKLOADS
from tests.command import ROOT

FOLDER = ROOT / "build/bench/cuda"
PAGE = ROOT / "docs/performance.md"
PEERS = {"eager": "Eager", "graph": "CUDA graph", "compiled": "torch.compile"}
SPAWN = multiprocessing.get_context("spawn")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench cuda", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["workloads"], help=f"{', '.join(SUITES)}, or patterns")
    add("--precision", nargs="+", choices=TOLERANCES, default=["fp32", "tf32", "fp16"])
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--rounds", type=int, default=5, help="turns that each runtime takes")
    add("--seconds", type=float, default=0.02, help="length of a turn")
    add("--profile", action="store_true", help="trace onnxc's kernels, which slows every launch")
    add("--models", type=Path, help="a folder of `python -m tests.models`, to take models from")
    add("--write", action="store_true", help=f"put suites' tables in {PAGE.name}")
    arguments = parser.parse_args()
    for name in arguments.names:
        if not workloads_named(name):
            parser.error(f"'{name}' is no suite and matches none of: {' '.join(WORKLOADS)}")
        if arguments.write and name not in SUITES:
            parser.error("--write takes whole suites")
    return arguments


def workloads_named(name: str) -> list[str]:
    return list(SUITES.get(name) or fnmatch.filter(WORKLOADS, name))


def jobs_for(name: str, arguments: argparse.Namespace) -> list[Job]:
    """torch.compile takes about a minute for each precision, so those get a process each."""
    is_slow = "compiled" in arguments.peers and WORKLOADS[name].compiles
    groups = [[each] for each in arguments.precision] if is_slow else [arguments.precision]
    settings = arguments.peers, arguments.rounds, arguments.seconds, arguments.profile
    return [Job(name, FOLDER / name, group, *settings, arguments.models) for group in groups]


def measure(jobs: dict[str, list[Job]]) -> list[Row]:
    gpu_lock = SPAWN.Lock()
    workers = []
    for job in (job for group in jobs.values() for job in group):
        pipe, other_end = SPAWN.Pipe()
        SPAWN.Process(target=work, args=(job, gpu_lock, other_end), daemon=True).start()
        other_end.close()
        workers.append((job, pipe))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), SPAWN) as pool:
        list(pool.map(build, jobs.values()))
    for _, pipe in workers:
        pipe.poll(None)

    rows = []
    for job, pipe in workers:
        try:
            pipe.send(pipe.recv())
            fresh = pipe.recv()
        except (EOFError, OSError):
            fresh = [Row(job.name, each, failures={"onnxc": "a crash"}) for each in job.precisions]
        for row in fresh:
            print(row.name, row.precision, *cells_of(row)[2:], file=sys.stderr, flush=True)
            for runtime, reason in row.failures.items():
                print(f"  {runtime} failed: {reason[:400]}", file=sys.stderr)
            for microseconds, kernel in row.kernels:
                print(f"{microseconds:10.2f}  {kernel}", file=sys.stderr)
        rows += fresh
    return rows


def speedup(row: Row) -> float | None:
    peers = [row.microseconds[peer] for peer in PEERS if peer in row.microseconds]
    ours = row.microseconds.get("onnxc")
    return min(peers) / ours if ours and peers else None


def cells_of(row: Row) -> list[str]:
    times = [row.microseconds.get(runtime) for runtime in ["onnxc", *PEERS]]
    waits = [seconds and 1e3 * seconds for seconds in (row.first_seconds, row.new_shape_seconds)]
    fastest = min(PEERS, key=lambda peer: row.microseconds.get(peer, float("inf")))
    errors = [f"{row.errors[each]:.0e}" for each in ("onnxc", fastest) if each in row.errors]
    figures = map(report.number, [*times, speedup(row)])
    return [
        row.name,
        row.precision,
        *figures,
        " / ".join(errors) or "-",
        *map(report.number, waits),
    ]


def describe(rows: list[Row]) -> str:
    header = ["Microseconds", "Precision", "onnxc", *PEERS.values(), "Speed-up"]
    header += ["Error, onnxc / peer", "First call, ms", "New shape, ms"]
    if not any(map(speedup, rows)):
        header[header.index("Error, onnxc / peer")] = "Error"
    columns = [
        each for each in zip(header, *map(cells_of, rows), strict=True) if {*each[1:]} != {"-"}
    ]
    header, *lines = map(list, zip(*columns, strict=True))
    parts = [max(row.setting for row in rows), report.table(header, lines)]
    by_precision: dict[str, list[float]] = {}
    for row in rows:
        if row.name in ("bert_tiny", "minilm", "mobilenet_v2", "resnet50") and (
            ratio := speedup(row)
        ):
            by_precision.setdefault(row.precision, []).append(ratio)
    means = [
        f"{statistics.geometric_mean(ratios):.2f} in {precision}"
        for precision, ratios in by_precision.items()
        if len(ratios) == 4
    ]
    if means:
        parts.append(f"Geometric mean of the four networks at batch 1: {', '.join(means)}.")
    return "\n\n".join(parts)


def main() -> int:
    arguments = parse_arguments()
    check = "import torch; assert torch.cuda.is_available()"
    if subprocess.run([sys.executable, "-c", check], stderr=subprocess.DEVNULL).returncode:
        sys.exit(f"this needs a GPU, and PyTorch for CUDA in {sys.executable}")
    groups = {name: workloads_named(name) for name in arguments.names}
    rows = measure({name: jobs_for(name, arguments) for group in groups.values() for name in group})
    all_correct = all("onnxc" in row.microseconds for row in rows)
    for suite, names in groups.items():
        text = describe([row for row in rows if row.name in names])
        print(f"\n{text}", flush=True)
        if arguments.write and all_correct:
            report.replace_section(PAGE, f"cuda-{suite}", text)
    return 0 if all_correct else 1


if __name__ == "__main__":
    sys.exit(main())
