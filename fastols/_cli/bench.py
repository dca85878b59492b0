"""`fastols bench`: run the races, and print or draw them."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from fastols import __version__
from fastols._cli import info
from fastols._cli.baseline import Baseline, Change
from fastols._cli.races import Lap, agree, race_simple, race_solvers
from fastols._errors import require_extra, require_memory


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3)
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


def _print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(headings[0], title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=0)
    for heading in headings[1:]:
        table.add_column(f" {heading}", justify="right", no_wrap=True)
    for name, *cells in rows:
        table.add_row(name, *(f" {cell}" for cell in cells))
    Console().print(table)


def _print_laps(title: str, runner: str, coefficient: str, laps: list[Lap]) -> None:
    def cells(lap: Lap) -> tuple[str, ...]:
        speedup = laps[0].seconds / lap.seconds
        return (
            lap.name,
            str(lap.threads or "BLAS"),
            _duration(lap.seconds),
            f"{speedup:,.{0 if speedup >= 100 else 1}f}x",
            f"{lap.intercept:.6f}",
            f"{lap.coef[0]:.6f}",
            "" if lap.compile_seconds is None else f"{lap.compile_seconds:.2f} s",
        )

    headings = runner, "threads", "median", "speedup", "intercept", coefficient, "compile"
    _print_table(title, headings, map(cells, laps))


def _print_changes(changes: list[Change], differences: list[str]) -> None:
    def cells(change: Change) -> tuple[str, ...]:
        return (
            f"{change.race}, {change.name}",
            str(change.threads or "BLAS"),
            _duration(change.before),
            _duration(change.now),
            f"{change.now / change.before:.2f}",
            f"{change.limit:.2f}",
            change.verdict.upper() if change.fails else change.verdict,
        )

    print()
    headings = "runner", "threads", "baseline", "now", "ratio", "limit", "verdict"
    _print_table("Against the baseline", headings, map(cells, changes))
    for difference in differences:
        print(difference)
    if all(change.verdict == "same" for change in changes):
        print("Nothing changed beyond the noise.")


def _blank_figure(path: Path) -> Any:
    """A figure that can be saved at `path`: find out before the races, not after them."""
    figure = require_extra("matplotlib.figure", "plot").Figure((7, 4.5), layout="constrained")
    formats = figure.canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"--plot needs a file name that ends in one of: {', '.join(formats)}")
    if not path.parent.is_dir():
        raise ValueError(f"--plot cannot write to {path}: there is no folder {path.parent}")
    return figure


def _draw(figure: Any, rows: int, laps: list[Lap]) -> None:
    """Race again at each power of ten below `rows`, and draw time against size."""
    sizes = [10**k for k in range(1 if rows <= 1000 else 2, 19) if 10**k < rows]
    axes = figure.subplots()
    for curve in zip(*map(race_simple, sizes), laps, strict=True):
        name = curve[0].name
        threads = curve[0].threads or 1
        label = name if threads == 1 else f"{name}, {threads} threads"
        axes.loglog([*sizes, rows], [lap.seconds for lap in curve], marker="o", label=label)
    axes.set(title="fastols.simple, by method", xlabel="points", ylabel="median time, seconds")
    axes.grid(alpha=0.3)
    axes.legend()


def _as_records(laps: list[Lap]) -> list[dict[str, Any]]:
    return [{**asdict(lap), "speedup": laps[0].seconds / lap.seconds} for lap in laps]


def _exit_code(agreed: bool, changes: list[Change], factor: float) -> int:
    if noisy := [change.label for change in changes if change.is_too_noisy(factor)]:
        print(f"fastols: too noisy to tell: {'; '.join(noisy)}", file=sys.stderr)
    slower = [change.label for change in changes if change.fails]
    if slower:
        print(f"fastols: slower than the baseline: {'; '.join(slower)}", file=sys.stderr)
    if not agreed:
        print("fastols: error: the answers disagree", file=sys.stderr)
    return 0 if agreed and not slower else 1


def run(
    rows: int | None,
    features: int | None,
    as_json: bool,
    plot: Path | None,
    baseline: Path | None,
    factor: float,
) -> int:
    earlier = Baseline.read(baseline) if baseline else None
    rows = rows or (earlier.rows if earlier else 1_000_000)
    features = features or (earlier.features if earlier else 10)
    if earlier:
        earlier.require_comparable(rows, features)
    if rows < features + 2:
        raise ValueError(f"--rows must be at least {features + 2} for {features} features")
    # X, NumPy's design matrix, and the copies that scikit-learn and LAPACK make
    require_memory(4 * rows * (features + 2), "The race", "Lower --rows or --features.")
    figure = plot and _blank_figure(plot)

    simple = race_simple(rows)
    if not as_json:
        _print_laps(f"fastols.simple on {rows:,} points", "method", "slope", simple)
    solvers = race_solvers(rows, features)
    agreed = agree(simple) and agree(solvers)
    if not as_json:
        _print_laps(f"fastols.ols on {rows:,} x {features}", "solver", "coef[0]", solvers)
        print("compile: the first call's extra time, to compile kernels or load them from disk.")
        if agreed:
            print("The answers agree.")

    changes = []
    if earlier:
        changes += earlier.changes("simple", simple, partial(race_simple, rows), factor)
        changes += earlier.changes("ols", solvers, partial(race_solvers, rows, features), factor)
    if as_json:
        report = {"version": __version__, "rows": rows, "features": features, "agree": agreed}
        report |= {"machine": info.machine(), "versions": info.versions()}
        report |= {"simple": _as_records(simple), "ols": _as_records(solvers)}
        if earlier:
            report["changes"] = [each._asdict() | {"verdict": each.verdict} for each in changes]
        print(json.dumps(report, indent=2))
    elif earlier:
        _print_changes(changes, earlier.differences())
    if figure:
        _draw(figure, rows, simple)
        figure.savefig(plot, dpi=150)
    return _exit_code(agreed, changes, factor)
