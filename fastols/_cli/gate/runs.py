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

from fastols._cli.gate import launch
from fastols._cli.gate.commits import Commits
from fastols._cli.gate.project import Project
from fastols._cli.gate.verdicts import BrokenRun, Comparison
from fastols._wording import listed

_THREAD_LIMITS = ("NUMBA", "OMP", "OPENBLAS", "MKL")
_CACHES = ("PIP_CACHE_DIR", "UV_CACHE_DIR", "VIRTUALENV_OVERRIDE_APP_DATA", "CONDA_PKGS_DIRS")
_CONFIRMING_ROUNDS = 4


def _lower_quartile(samples: list[float]) -> float:
    """Low enough to escape interruptions, yet not the luck of one process.

    On identical code the minimum differed by up to 40% between processes, with their memory's
    placement.
    """
    return sorted(samples)[len(samples) // 4]


def _values(path: Path) -> Iterator[tuple[str, str, float | None]]:
    """Each case in a result file, as its benchmark, its name and its value."""
    stored = json.loads(path.read_text(encoding="utf-8"))
    for benchmark, row in stored["results"].items():
        fields = dict(zip(stored["result_columns"], row, strict=False))
        for i, case in enumerate(itertools.product(*fields["params"])):
            value = fields["result"] and fields["result"][i]
            samples = fields.get("samples") and fields["samples"][i]
            name = f"{benchmark}({', '.join(case)})" if case else benchmark
            if samples and value is not None:
                value = _lower_quartile(samples)
            yield benchmark, name, value


def _files_by_environment(folder: Path, commit: str) -> dict[str, Path]:
    return {path.stem.partition("-")[2]: path for path in folder.glob(f"*/{commit[:8]}-*.json")}


def read_results(folder: Path, base: str, head: str) -> list[Comparison]:
    """Pair up the two commits' cases in an asv results folder, in each environment."""
    of_base = _files_by_environment(folder, base)
    of_head = _files_by_environment(folder, head)
    if not of_head or of_base.keys() != of_head.keys():
        raise BrokenRun("asv did not leave a result file for each commit")
    benchmarks = json.loads((folder / "benchmarks.json").read_text(encoding="utf-8"))
    cases = []
    for environment, path in of_head.items():
        before = {name: value for _, name, value in _values(of_base[environment])}
        label = environment if len(of_head) > 1 else ""
        cases += [
            Comparison(name, benchmarks[benchmark]["unit"], before.get(name), value, label)
            for benchmark, name, value in _values(path)
        ]
    return cases


@dataclass
class Runner:
    """Measures two commits. The samples gather in `scratch`, away from the published history."""

    project: Project
    commits: Commits
    threads: int
    scratch: Path

    def measure(self, prefixes: Sequence[str], confirming: bool) -> list[Comparison]:
        """Add samples of the cases that start with `prefixes`, and compare all samples so far."""
        log = self.project.log
        step = f"Confirming {listed(prefixes, full=False)}" if confirming else "Measuring"
        print(f"{step}: see {log}", file=sys.stderr)
        options = [f"--bench=^{re.escape(prefix)}" for prefix in prefixes]
        options += ["--interleave-rounds", "--append-samples", "--show-stderr"]
        if confirming:
            options.append(f"--attribute=rounds={_CONFIRMING_ROUNDS}")
        _, base, head = self.commits
        # asv's exit code is no use here: 1 is a slowdown or a crash, 2 a failure on either commit.
        before = self._written()
        self._continuous(*options, base, head)
        if not self._written() or self._written() & before:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2].strip("· .")
            if last_words == "No benchmarks selected":
                return []
            raise BrokenRun(f"asv stopped before it had measured both commits: {last_words}")
        return read_results(self.scratch / "results", base, head)

    def _written(self) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in self.scratch.glob("results/*/*-*.json")}

    def _variables(self) -> dict[str, str]:
        """They limit the threads, and keep installers and Python from writing anywhere else."""
        caches = {name: str(self.project.folder / "cache" / name.lower()) for name in _CACHES}
        limits = {f"{library}_NUM_THREADS": str(self.threads) for library in _THREAD_LIMITS}
        no_traces = {"PYTHONDONTWRITEBYTECODE": "1", "CONDA_REGISTER_ENVS": "false"}
        return {**caches, **os.environ, **limits, **no_traces}

    def _continuous(self, *arguments: str) -> None:
        config = self.project.config
        replaced = {
            "repo": str(self.commits.repository),
            "dvcs": "git",
            "benchmark_dir": str(self.project.benchmarks),
            "branches": [self.commits.head],
            "env_dir": str(self.project.folder / "env"),
            "results_dir": str(self.scratch / "results"),
        }
        with self.project.log.open("a") as log:
            subprocess.run(
                [sys.executable, "-P", launch.__file__, config, json.dumps(replaced), *arguments],
                cwd=config.parent,
                env=self._variables(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
