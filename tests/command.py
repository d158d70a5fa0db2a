"""Runs the onnxc that ./dev builds, or the one that ONNXC names."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
HAS_GPU = (
    shutil.which("nvidia-smi") is not None
    and subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).returncode == 0
)


@dataclass
class Verdict:
    passed: int
    skipped: int
    failures: dict[str, str]  # the reason, by the name of the case's folder


class Onnxc:
    def __init__(self) -> None:
        self.path = Path(os.environ.get("ONNXC", ROOT / "build/bin/onnxc")).resolve()
        self.prefix = self.path.parents[1]  # holds include/ and lib/
        self.has_cuda = (self.prefix / "lib/libonnxc_cuda.a").exists()

    def __call__(
        self,
        *arguments: object,
        status: int | None = 0,
        env: dict[str, Any] | None = None,
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        """Asserts the exit status unless it is None. `env` adds to the environment."""
        result = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | (env or {}),
            **options,
        )
        assert status in (None, result.returncode), (
            f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    def json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self(*arguments, "--json", **options).stdout)

    def verify(self, *arguments: object, **options: Any) -> Verdict:
        result = self("verify", *arguments, status=None, **options)
        summary = re.search(r"^(\d+) passed, (\d+) failed, (\d+) skipped\n\Z", result.stdout, re.M)
        assert summary, result.stdout + result.stderr
        passed, failed, skipped = map(int, summary.groups())
        assert result.returncode == (1 if failed else 0)
        lines = re.findall(r"^FAIL (.*?): (.*)$", result.stdout, re.M)
        assert len(lines) == failed
        return Verdict(passed, skipped, {Path(folder).name: reason for folder, reason in lines})
