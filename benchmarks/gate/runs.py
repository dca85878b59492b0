"""Running `asv continuous`, and reading what it measured."""

import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import BrokenRun
from .verdicts import Comparison

LOG = Path(".asv/gate.log")
_THREAD_LIMITS = ("NUMBA", "OMP", "OPENBLAS", "MKL")
_CONFIRMING_ROUNDS = 4


def _lower_quartile(samples: list[float]) -> float:
    """Low enough to escape interruptions, yet not the luck of one process.

    On identical code the minimum differed by up to 40% between processes, with their memory's
    placement.
    """
    return sorted(samples)[len(samples) // 4]


def _values(path: Path) -> Iterator[tuple[str, str, float | None]]:
    """Each case in a result file, as its benchmark, its name and its value."""
    stored = json.loads(path.read_text())
    for benchmark, row in stored["results"].items():
        fields = dict(zip(stored["result_columns"], row, strict=False))
        for i, case in enumerate(itertools.product(*fields["params"])):
            value = fields["result"] and fields["result"][i]
            samples = fields.get("samples") and fields["samples"][i]
            name = f"{benchmark}({', '.join(case)})" if case else benchmark
            if samples and value is not None:
                value = _lower_quartile(samples)
            yield benchmark, name, value


def read_results(folder: Path, base: str, head: str) -> list[Comparison]:
    """Pair up the two commits' cases in an asv results folder."""
    files = [list(folder.glob(f"*/{commit[:8]}-*.json")) for commit in (base, head)]
    if any(len(found) != 1 for found in files):
        raise BrokenRun("asv did not leave exactly one result file for each commit")
    benchmarks = json.loads((folder / "benchmarks.json").read_text())
    before = {name: value for _, name, value in _values(files[0][0])}
    return [
        Comparison(name, benchmarks[benchmark]["unit"], before.get(name), value)
        for benchmark, name, value in _values(files[1][0])
    ]


@dataclass
class Runner:
    """Measures two commits. The samples gather in `scratch`, away from the published history."""

    base: str
    head: str
    threads: int
    scratch: Path

    def prepare(self) -> None:
        from asv.config import Config

        settings = vars(Config.load()) | {"results_dir": str(self.scratch / "results")}
        for key in ("repo", "benchmark_dir", "env_dir"):
            settings[key] = str(Path(settings[key]).resolve())
        (self.scratch / "asv.conf.json").write_text(json.dumps({"version": 1, **settings}))
        LOG.parent.mkdir(exist_ok=True)
        LOG.write_text("")
        if not Path("~/.asv-machine.json").expanduser().exists():
            self._asv("machine", "--yes")

    def measure(self, prefixes: Sequence[str], confirming: bool) -> list[Comparison]:
        """Add samples of the cases that start with `prefixes`, and compare all samples so far."""
        print(f"{'Confirming' if confirming else 'Measuring'}: see {LOG}", file=sys.stderr)
        options = [f"--bench=^{re.escape(prefix)}" for prefix in prefixes]
        options += ["--interleave-rounds", "--append-samples", "--show-stderr"]
        if confirming:
            options.append(f"--attribute=rounds={_CONFIRMING_ROUNDS}")
        # asv's exit code is no use here: 1 is a slowdown or a crash, 2 a failure on either commit.
        before = self._written()
        self._asv("continuous", *options, self.base, self.head)
        if not self._written() or self._written() & before:
            raise BrokenRun("asv stopped before it had measured both commits")
        return read_results(self.scratch / "results", self.base, self.head)

    def _written(self) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in self.scratch.glob("results/*/*-*.json")}

    def _asv(self, *arguments: str) -> None:
        limits = {f"{library}_NUM_THREADS": str(self.threads) for library in _THREAD_LIMITS}
        with LOG.open("a") as log:
            subprocess.run(
                [sys.executable, "-m", "asv", *arguments],
                cwd=self.scratch,
                env=os.environ | limits,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
