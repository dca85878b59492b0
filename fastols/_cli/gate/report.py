"""The gate's table, in Markdown that also lines up in a terminal."""

import math
from collections.abc import Sequence

from fastols._cli.gate.verdicts import Comparison, Verdict

_PREFIXES = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "us")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")),
}


def _quantity(value: float | None, unit: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    for size, symbol in _PREFIXES.get(unit, ()):
        if value >= size:
            return f"{value / size:.3g} {symbol}"
    return f"{value:.3g}"


def _cells(case: Comparison, factor: float) -> list[str]:
    name = f"{case.name} in {case.environment}" if case.environment else case.name
    return [
        case.verdict(factor),
        "`" + name.replace("|", r"\|") + "`",
        _quantity(case.base, case.unit),
        _quantity(case.head, case.unit),
        _quantity(case.ratio, "ratio"),
    ]


def render(cases: Sequence[Comparison], factor: float) -> str:
    """One row a case, the gravest first."""
    ordered = sorted(cases, key=lambda case: (list(Verdict).index(case.verdict(factor)), case.name))
    rows = [["verdict", "case", "base", "HEAD", "ratio"], *(_cells(c, factor) for c in ordered)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
