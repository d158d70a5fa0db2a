"""Allocations and memory over long loops and many runs, and models on several threads."""

from pathlib import Path

import pytest

from tests.long_runs.model import write_source
from tests.package.tools import link, run, tidy

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def output_of(onnxc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long_runs")
    source = write_source(onnxc, folder)

    def build_and_run(name):
        sources = source, HERE / f"{name}.cpp"
        tidy(sources[1], onnxc.prefix / "include", folder)
        return run(link(onnxc.prefix, folder / name, *sources, flags=["-I", folder]))

    return build_and_run


@pytest.fixture(scope="module")
def measured(output_of):
    return {name: float(value) for name, value in map(str.split, output_of("measure").splitlines())}


def test_a_steady_trip_allocates_nothing(measured):
    assert measured["steady_allocations_100000"] == measured["steady_allocations_10"] > 0


def test_appending_grows_its_storage_geometrically(measured):
    assert measured["growing_allocations_100000"] < 2 * measured["growing_allocations_1000"]


def test_memory_stays_flat(measured):
    assert measured["heap_100000"] == measured["heap_10000"]


def test_threads_share_a_model_and_cancel_it(output_of):
    assert output_of("threads") == "8 threads agree\nthe run was cancelled\n"
