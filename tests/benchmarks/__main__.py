"""Checks results, then times onnxc, onnxruntime and OpenVINO in alternation."""

import argparse
import fnmatch
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tests.benchmarks import report, suites, timing
from tests.benchmarks.programs import Programs
from tests.cases import harness
from tests.command import ROOT

FOLDER = ROOT / "build/bench"
PAGE = ROOT / "docs/performance.md"
OPERATORS_PAGE = ROOT / "docs/performance-operators.md"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["workloads"],
        help=f"suites ({', '.join(suites.SUITES)}), or models by name or pattern",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each runtime takes")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of a turn")
    parser.add_argument("--write", action="store_true", help="put suites' tables in the manual")
    arguments = parser.parse_args()
    for name in arguments.names:
        if not models_named(name):
            parser.error(f"'{name}' is no suite and matches none of: {' '.join(suites.MODELS)}")
        if arguments.write and name not in suites.SUITES:
            parser.error("--write takes whole suites")
    return arguments


def models_named(name: str) -> list[str]:
    return suites.SUITES.get(name) or fnmatch.filter(suites.MODELS, name)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_case(name: str) -> Path:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    model, runs = suites.MODELS[name]()
    return harness.write(harness.Case(name, model, runs[:1]), FOLDER)


def measure(
    names: list[str], programs: Programs, peers: dict[str, Path], arguments: argparse.Namespace
) -> list[report.Row]:
    note(f"building {len(names)} models")
    cases = [write_case(name) for name in names]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        products = list(
            pool.map(lambda case: programs.product(case / "model.onnx", arguments.precision), cases)
        )

    settings = timing.Settings(arguments.precision, arguments.rounds, arguments.seconds)
    rows = []
    for name, case, product in zip(names, cases, products, strict=True):
        note(f"timing {name}")
        runtimes = {"onnxc": product.program} | ({} if name in suites.SCALING else peers)
        tolerance = suites.tolerance_for(name, arguments.precision)
        results = timing.compare(runtimes, case, arguments.threads, tolerance, settings)
        rows.append(report.Row(name, product, results))
        threads = min(arguments.threads)
        if name in suites.SUITES["workloads"] and "workloads" in arguments.names:
            for runtime, result in rows[-1].measured(threads).items():
                result.start_seconds = timing.median_start(
                    runtimes[runtime], case, threads, settings
                )
        if name in suites.SCALING:
            rotated = replace(settings, copies=suites.copies_for_equal_memory(name))
            timed = timing.compare(runtimes, case, [threads], tolerance, rotated)
            rows[-1].rotated = timed[threads]["onnxc"]
        for runtime, result in results[arguments.threads[0]].items():
            if isinstance(result, timing.Unfit):
                note(f"  not timed on {runtime}: {str(result)[:200]}")
    return rows


def describe(suite: str, rows: list[report.Row], arguments: argparse.Namespace) -> str:
    if suite == "scaling":
        tables = [report.scaling_table(rows)]
    else:
        tables = [report.speed_table(rows, threads) for threads in arguments.threads]
    if suite == "workloads":
        tables.append(report.cost_table(rows))
    return "\n\n".join([report.setting(arguments.precision), *tables])


def publish(suite: str, precision: str, rows: list[report.Row], text: str) -> None:
    section = f"cpu-{suite}-{precision}"
    if suite == "workloads":
        report.draw_chart(rows, PAGE.with_name(f"{section}.svg"))
        text = f"![Speed-up over the faster peer]({section}.svg)\n\n{text}"
    report.replace_section(OPERATORS_PAGE if suite == "operators" else PAGE, section, text)


def main() -> int:
    arguments = parse_arguments()
    groups = {name: suites.SUITES[name] for name in arguments.names if name in suites.SUITES}
    chosen = [each for name in arguments.names if name not in groups for each in models_named(name)]
    if chosen:
        groups["chosen"] = list(dict.fromkeys(chosen))

    programs = Programs(FOLDER / "programs")
    peers = {"onnxruntime": programs.onnxruntime(), "openvino": programs.openvino()}
    all_correct = True
    for suite, names in groups.items():
        rows = measure(names, programs, peers, arguments)
        all_correct &= all("onnxc" in row.measured(n) for row in rows for n in arguments.threads)
        text = describe(suite, rows, arguments)
        print(f"\n{text}", flush=True)
        if arguments.write and all_correct:
            publish(suite, arguments.precision, rows, text)
    return 0 if all_correct else 1


if __name__ == "__main__":
    sys.exit(main())
