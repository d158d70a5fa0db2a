"""python -m tests.cases OUT_DIR [MODULE...] writes OUT_DIR/MODULE/CASE/ for each case."""

import importlib
import pkgutil
import shutil
import sys
from pathlib import Path

from tests.cases import harness


def main(root: Path, modules: list[str]) -> None:
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for module in modules or [name for name in found if name != "__main__"]:
        qualified = importlib.import_module(f"tests.cases.{module}").__name__
        shutil.rmtree(root / module, ignore_errors=True)
        for generator in harness.GENERATORS:
            if generator.__module__ == qualified:
                for case in harness.generate(generator):
                    harness.write(case, root / module)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
