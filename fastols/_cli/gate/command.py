"""The gate's steps: find the two commits, measure them, and report."""

import sys
import tempfile
from pathlib import Path

from fastols._cli.gate.commits import find_commits, has_uncommitted_changes
from fastols._cli.gate.project import Project
from fastols._cli.gate.report import render
from fastols._cli.gate.runs import Runner
from fastols._cli.gate.verdicts import BrokenRun, Outcome, conclude, investigate


def _gate(
    project: Project, base: str, factor: float, only: list[str] | None, threads: int
) -> tuple[Outcome, str]:
    project.make_folder()
    with tempfile.TemporaryDirectory(dir=project.folder, ignore_cleanup_errors=True) as scratch:
        commits = find_commits(project.clone, base, Path(scratch))
        if has_uncommitted_changes(project.clone):
            print("Only commits are measured, not your uncommitted changes.", file=sys.stderr)
        runner = Runner(project, commits, threads, Path(scratch))
        cases = investigate(runner.measure, only or project.listed_cases(), factor)
    outcome, sentence = conclude(cases, factor)
    if outcome is Outcome.BROKEN:
        sentence += f" See {project.log}."
    heading = f"Base {commits.base[:8]}, HEAD {commits.head[:8]}, limit {factor}x."
    return outcome, f"{heading}\n\n{render(cases, factor)}\n\n{sentence}"


def run(
    base: str,
    factor: float,
    only: list[str] | None,
    threads: int,
    config: Path | None,
    summary: Path | None,
) -> Outcome:
    if summary and not summary.parent.is_dir():
        raise ValueError(f"--summary cannot write to {summary}: there is no such folder")
    try:
        outcome, report = _gate(Project.load(config), base, factor, only, threads)
    except BrokenRun as error:
        outcome, report = Outcome.BROKEN, f"Broken run: {error}."
    print(report)
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            print(report, file=file)
    return outcome
