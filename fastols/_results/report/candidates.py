"""The table of a cross-validation's candidates."""

from typing import Any

import numpy as np

from fastols._results.report.summary import Row, Section
from fastols._wording import counted, printable, shortened

_ROWS_SHOWN = 12  # evenly spaced, beside the best and the simplest
_LABEL_SHOWN = 48  # letters
_FORMULA_SHOWN = 300


def _shown(cv: Any) -> list[int]:
    spaced = np.linspace(0, len(cv) - 1, len(cv) if len(cv) <= 2 * _ROWS_SHOWN else _ROWS_SHOWN)
    return sorted({*spaced.round().astype(int).tolist(), cv.best_index, cv.simplest_index})


def _row(cv: Any, place: int) -> Row:
    candidate = cv._candidates[place]
    scores = cv._scores
    label = shortened(candidate.text, _LABEL_SHOWN) if cv._name is None else ""
    marks = ["best"] * (place == cv.best_index) + ["simplest"] * (place == cv.simplest_index)
    return [
        f"{place}  {label}".rstrip(),
        *[f"{candidate.alpha:.3g}"] * (not np.isnan(candidate.alpha)),
        str(len(candidate.chosen)),
        f"{scores.mse[place]:.6g}",
        f"{scores.mse_stderr[place]:.4g}",
        f"{scores.r2[place]:.4f}",
        ", ".join(marks),
    ]


def report_candidates(cv: Any) -> Section:
    (target,) = cv._schema.targets(1)
    dropped = f" ({cv.n_dropped:,} dropped)" * bool(cv.n_dropped)
    search = f"; search: {cv._name}" * (cv._name is not None)
    best, simplest = (
        shortened(cv._candidates[place].text, _FORMULA_SHOWN)
        for place in (cv.best_index, cv.simplest_index)
    )
    shown = _shown(cv)
    has_alphas = not np.isnan(cv._candidates[0].alpha)
    return Section(
        title=f"Cross-validation of {printable(target)} on {cv.nobs:,} rows{dropped}",
        subtitles=[f"{counted(len(cv), 'candidate')} on {counted(cv.n_folds, 'fold')}{search}"],
        headings=["", *["alpha"] * has_alphas, "terms", "mse", "std err", "R-squared", ""],
        rows=[_row(cv, place) for place in shown],
        notes=[
            f"Best: {best}",
            f"Simplest within one standard error: {simplest}",
            *[f"to_frame() shows all {len(cv):,} candidates"] * (len(shown) < len(cv)),
        ],
    )
