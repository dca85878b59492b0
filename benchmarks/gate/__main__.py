"""Fail if HEAD is slower, less accurate or hungrier than a base commit.

Exits with 0 for no regression, 1 for a regression, and 2 for a run that could not tell.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from . import BrokenRun
from .commits import find_base, git
from .runs import LOG, Runner
from .table import render
from .verdicts import Outcome, conclude, investigate


def subset() -> list[str]:
    lines = Path(__file__).with_name("subset.txt").read_text().splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    add = parser.add_argument
    add("base", nargs="?", default="origin/main", help="a branch or commit (default: %(default)s)")
    add("--factor", type=float, default=1.25, help="the ratio that fails (default: %(default)s)")
    add("--only", action="append", metavar="PREFIX", help="run these cases, not the usual subset")
    add("--threads", type=int, default=1, help="raise it only on a machine that is otherwise idle")
    add("--summary", type=Path, metavar="FILE", help="also append the report to this file")
    options = parser.parse_args(argv)
    if not 1 < options.factor < float("inf"):
        parser.error("--factor must be a finite number above 1")
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    return options


def _gate(options: argparse.Namespace) -> tuple[Outcome, str]:
    head = git("rev-parse", "HEAD")
    if not head or not Path("asv.conf.json").exists():
        raise BrokenRun("run the gate from the root of a git clone, beside asv.conf.json")
    base = find_base(options.base)
    if git("status", "--porcelain", "--untracked-files=no"):
        print("Only commits are measured, not your uncommitted changes.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(base, head, options.threads, Path(scratch))
        runner.prepare()
        cases = investigate(runner.measure, options.only or subset(), options.factor)
    outcome, sentence = conclude(cases, options.factor)
    heading = f"Base {base[:8]}, HEAD {head[:8]}, limit {options.factor}x."
    return outcome, f"{heading}\n\n{render(cases, options.factor)}\n\n{sentence}"


def main(argv: list[str] | None = None) -> Outcome:
    options = _parse(argv)
    try:
        outcome, report = _gate(options)
    except BrokenRun as error:
        outcome, report = Outcome.BROKEN, f"Broken run: {error}."
    print(report)
    if outcome is Outcome.BROKEN and LOG.exists():
        print(f"The output of the last asv run is in {LOG}.", file=sys.stderr)
    if options.summary:
        with options.summary.open("a", encoding="utf-8") as summary:
            print(report, file=summary)
    return outcome


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Python's own exit code would read as a regression
        traceback.print_exc()
        sys.exit(Outcome.BROKEN)
