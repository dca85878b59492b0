"""The gate's steps: find the two commits, measure them, and report."""

import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fastols._cli.gate.commits import copy_from_base, find_commits, has_uncommitted_changes
from fastols._cli.gate.project import Project
from fastols._cli.gate.report import render
from fastols._cli.gate.runs import Runner
from fastols._cli.gate.verdicts import (
    BrokenRun,
    Comparison,
    Outcome,
    Verdict,
    conclude,
    investigate,
    with_earlier_suite,
)


def _mended(cases: list[Comparison], runner: Runner, factor: float) -> list[Comparison]:
    """If some cases fail on the base, and it had another suite, try that one for them."""
    project = runner.project
    suite = project.benchmarks.resolve()
    has_failures = any(case.verdict(factor) is Verdict.FIXED for case in cases)
    if has_failures and suite.is_relative_to(project.clone):
        copy = runner.scratch / "earlier" / suite.name
        if copy_from_base(runner.commits, suite.relative_to(project.clone), copy):
            earlier = replace(
                runner, project=project._replace(benchmarks=copy), scratch=copy.parent
            )
            with suppress(BrokenRun):
                return with_earlier_suite(cases, earlier.measure, factor)
    return cases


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
        cases = _mended(cases, runner, factor)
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
