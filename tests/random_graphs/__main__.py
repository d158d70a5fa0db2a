"""python -m tests.random_graphs OUT_DIR FIRST_SEED COUNT writes a folder for each random graph.

Check them with `onnxc verify --atol 1e-4 OUT_DIR/*`. A case that fails, but passes with
--no-optimize, points to a pass; one that fails both ways, to a lowering or a schedule.
"""

import sys
from pathlib import Path

from tests.cases import harness
from tests.random_graphs.generate import random_case

if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for seed in range(first, first + count):
        case = random_case(seed)
        if case.runs:
            harness.write(case, Path(sys.argv[1]))
