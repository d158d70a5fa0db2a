"""A process that prepares one workload's runtimes, and times them when its turn comes."""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from tests.benchmarks.cuda.workloads import WORKLOADS
from tests.benchmarks.timing import Unfit, read_tensors
from tests.cases import harness
from tests.command import Onnxc

# The relative L2 error beyond which a result is wrong, and is not timed.
TOLERANCES = {"fp32": 1e-4, "tf32": 0.05, "fp16": 0.05, "bf16": 0.3}


@dataclass
class Job:
    name: str
    case: Path
    precisions: list[str]
    peers: list[str]
    rounds: int
    seconds: float
    profile: bool
    models: Path | None  # may hold the case already

    def library(self, precision: str) -> Path:
        return self.case / precision / "libworkload.so"


@dataclass
class Row:
    name: str
    precision: str
    microseconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    first_seconds: float | None = None  # loading the library, creating the model and one run
    new_shape_seconds: float | None = None  # two runs, of which the second records a graph
    kernels: list[tuple[float, str]] = field(default_factory=list)
    setting: str = ""


def build(jobs: list[Job]) -> None:
    """Exports the one workload of these jobs, and compiles it at each of their precisions."""
    name, case = jobs[0].name, jobs[0].case
    shutil.rmtree(case, ignore_errors=True)
    if jobs[0].models and (jobs[0].models / name).exists():
        shutil.copytree(jobs[0].models / name, case)
    else:
        harness.write(harness.Case(name, *WORKLOADS[name].model()), case.parent)

    def compile_to(library: Path) -> None:
        library.parent.mkdir()
        options = ["--target", "cuda", "--precision", library.parent.name, "--name", "workload"]
        options += ["--cuda-arch", "native"]
        result = Onnxc()("compile", case / "model.onnx", "-o", library, *options, status=None)
        print(result.stderr, end="", file=sys.stderr)

    with ThreadPoolExecutor() as pool:
        libraries = [job.library(precision) for job in jobs for precision in job.precisions]
        list(pool.map(compile_to, libraries))


def seconds_for(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call: Callable[[], Any], budget: float) -> float:
    samples: list[float] = []
    while budget > 0 or len(samples) < 3:
        samples.append(seconds_for(call))
        budget -= samples[-1]
    return statistics.median(samples)


def checked_error(runtime: Any, expected: np.ndarray, row: Row) -> float:
    runtime.call()
    actual = runtime.result()
    if actual.shape != expected.shape:
        raise Unfit(f"the result's shape is {actual.shape}, not {expected.shape}")
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not error <= max(TOLERANCES[row.precision], WORKLOADS[row.name].least_tolerance):
        raise Unfit(f"the relative L2 error is {error:.2g}")
    return error


def start_onnxc(job: Job, row: Row) -> Any:
    from tests.benchmarks.cuda.runtimes import Library

    inputs = read_tensors(job.case, "input")
    start = time.perf_counter()
    library = Library(job.library(row.precision))
    runtime = library.bind(inputs)
    runtime.call()
    row.first_seconds = time.perf_counter() - start
    if (job.case / "test_data_set_1").exists():
        other = library.bind(read_tensors(job.case, "input", 1))
        row.new_shape_seconds = seconds_for(other.call) + seconds_for(other.call)
        checked_error(other, read_tensors(job.case, "output", 1)[0], row)
    runtime.call()
    return runtime


def kernel_times(call: Callable[[], Any]) -> list[tuple[float, str]]:
    """Kernels overlap, so each is charged from the end of the one before to its own."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(3):
            call()
    events = [event for event in trace.events() if event.device_type == profiler.DeviceType.CUDA]
    events.sort(key=lambda event: event.time_range.end)
    events = events[len(events) * 2 // 3 :]
    ends = [event.time_range.start for event in events[:1]]
    ends += [event.time_range.end for event in events]
    return [(ends[k + 1] - ends[k], event.name) for k, event in enumerate(events)]


def attempt(row: Row, name: str, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Exception as error:  # a peer may fail in any way, and the others still count
        row.failures[name] = f"{type(error).__name__}: {error}"
        return None


def measure(job: Job, row: Row, runtimes: dict[str, Any]) -> None:
    expected = read_tensors(job.case, "output")[0]
    rounds: dict[str, list[float]] = {}
    for name, runtime in runtimes.items():
        error = runtime and attempt(row, name, checked_error, runtime, expected, row)
        if error is not None:
            row.errors[name] = error
            rounds[name] = []
    for _ in range(job.rounds):
        for name, medians in rounds.items():
            medians.append(median_seconds(runtimes[name].call, job.seconds))
    row.microseconds = {name: 1e6 * statistics.median(each) for name, each in rounds.items()}


def work(job: Job, gpu_lock: Any, parent: Connection) -> None:
    """Reports once when it is ready, waits for its turn, and then sends its rows."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    import torch

    from tests.benchmarks.cuda import runtimes

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    workload = WORKLOADS[job.name]
    twin = workload.twin() if workload.twin and job.peers else None
    torch.zeros(1, device="cuda")
    cudnn = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    setting = f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}, cuDNN {cudnn}."

    prepared = []
    for precision in job.precisions:
        row = Row(job.name, precision, setting=setting)
        runtimes.set_precision(precision)
        peers = {}
        if twin:
            pytorch = runtimes.PyTorch(twin, precision)
            is_convolutional = twin.inputs[0].ndim == 4
            with gpu_lock if is_convolutional else nullcontext():  # cuDNN times its algorithms
                pytorch.eager().call()
            for name in job.peers:
                if name != "compiled" or workload.compiles:
                    peers[name] = attempt(row, name, getattr(pytorch, name))
        prepared.append((row, peers))
    if job.profile:
        kernel_times(torch.cuda.synchronize)  # the first trace takes seconds to start
    parent.send(None)

    parent.recv()
    for row, peers in prepared:
        runtimes.set_precision(row.precision)
        peers["onnxc"] = attempt(row, "onnxc", start_onnxc, job, row)
        measure(job, row, peers)
        if job.profile and peers["onnxc"]:
            row.kernels = attempt(row, "the profile", kernel_times, peers["onnxc"].call) or []
    parent.send([row for row, _ in prepared])
    parent.poll(None)  # closing a CUDA context would disturb the next worker
