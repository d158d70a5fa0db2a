"""Whole models as test cases, with onnxruntime's outputs as the expected ones.

Each case runs at two or more sizes where the model has open dimensions. The first is the size that
the benchmarks time.
"""

from pathlib import Path

from tests.cases import harness
from tests.models import classical, decoders, exported, published, synthetic

__all__ = ["MODELS", "write"]

MODELS = synthetic.MODELS | published.MODELS | exported.MODELS | decoders.MODELS | classical.MODELS


def write(name: str, root: Path) -> Path:
    model, runs = MODELS[name]()
    return harness.write(harness.Case(name, model, runs), root)
