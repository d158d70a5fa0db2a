"""Checks each runtime's results on one model, then times the runtimes in alternation."""

import itertools
import re
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

STARTS = 5


class Unfit(Exception):
    """The runtime cannot run the model, or gets it wrong."""


@dataclass
class Measurement:
    error: float  # relative L2, of the worst output
    start_seconds: float  # from process start to the first result
    peak_megabytes: float
    rounds: list[float] = field(default_factory=list)

    @property
    def microseconds(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class Settings:
    precision: str
    rounds: int
    seconds_per_round: float
    copies: int = 1  # of the model and its tensors, which take turns


def read_tensors(case: Path, kind: str, run: int = 0) -> list[np.ndarray]:
    folder = case / f"test_data_set_{run}"
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{k}.pb")) for k in range(count)
    ]


def input_arguments(case: Path) -> list[str]:
    arguments = []
    for k, array in enumerate(read_tensors(case, "input")):
        array.tofile(case / f"input{k}")
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        arguments += [str(element_type), " ".join(map(str, array.shape)), str(case / f"input{k}")]
    return arguments


def worst_error(case: Path) -> float:
    errors = []
    for k, expected in enumerate(read_tensors(case, "output")):
        actual = np.fromfile(case / f"output{k}", expected.dtype).astype(float)
        if actual.size != expected.size:
            raise Unfit(f"output {k} has {actual.size} elements, not {expected.size}")
        wanted = expected.astype(float).ravel()
        errors.append(np.linalg.norm(actual - wanted) / (np.linalg.norm(wanted) or 1))
    return float(np.max(errors))


class Runner:
    """A process of runners/main.cpp. It is stopped between turns, so its threads cannot spin."""

    def __init__(
        self, program: Path, case: Path, threads: int, settings: Settings, stack: ExitStack
    ):
        command = [program, case / "model.onnx", str(threads), str(settings.copies)]
        command += [settings.precision, case / "output", *input_arguments(case)]
        start = time.perf_counter()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self.read_line()
        start_seconds = time.perf_counter() - start
        self.read_line()
        self.process.send_signal(signal.SIGSTOP)
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", status)
        self.measurement = Measurement(worst_error(case), start_seconds, int(kilobytes) / 1024)

    def read_line(self) -> str:
        line = self.process.stdout.readline()
        if not line:
            raise Unfit(" ".join(self.process.stderr.read().split()) or "it crashed")
        return line

    def take_turn(self, seconds: float) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        self.measurement.rounds.append(float(self.read_line()))
        self.process.send_signal(signal.SIGSTOP)


def median_start(program: Path, case: Path, threads: int, settings: Settings) -> float:
    """One start says little: it can wait for the system to find free memory."""
    with ExitStack() as stack:
        seconds = []
        for _ in range(STARTS):
            seconds.append(
                Runner(program, case, threads, settings, stack).measurement.start_seconds
            )
            stack.close()
    return statistics.median(seconds)


def compare(
    programs: dict[str, Path],
    case: Path,
    thread_counts: list[int],
    tolerance: float,
    settings: Settings,
) -> dict[int, dict[str, Measurement | Unfit]]:
    """Thread counts take turns too, so that a drift in the machine's speed favours none."""
    results: dict[int, dict[str, Measurement | Unfit]] = {count: {} for count in thread_counts}
    runners = []
    with ExitStack() as stack:
        for threads, (name, program) in itertools.product(thread_counts, programs.items()):
            try:
                runner = Runner(program, case, threads, settings, stack)
                if not runner.measurement.error <= tolerance:
                    raise Unfit(f"the relative L2 error is {runner.measurement.error:.2g}")
                runners.append(runner)
                results[threads][name] = runner.measurement
            except Unfit as reason:
                results[threads][name] = reason
        for _ in range(settings.rounds):
            for runner in runners:
                runner.take_turn(settings.seconds_per_round)
    return results
