"""python -m tests.models OUT_DIR NAME... writes OUT_DIR/NAME/ for `onnxc verify --rel-l2 1e-4`."""

import argparse
import shutil
from pathlib import Path

from tests import models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("names", nargs="+", choices=models.MODELS)
    arguments = parser.parse_args()
    for name in arguments.names:
        shutil.rmtree(arguments.root / name, ignore_errors=True)
        print(models.write(name, arguments.root), flush=True)


if __name__ == "__main__":
    main()
