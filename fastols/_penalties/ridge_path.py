"""Many ridges from one factorisation, and their leave-one-out errors to 8 digits."""

import numpy as np

from fastols._core.design import Design
from fastols._errors import AccuracyWarning, warn
from fastols._penalties.by_columns import ByColumns
from fastols._penalties.by_rows import ByRows
from fastols._penalties.eigenbasis import RidgePath
from fastols._penalties.exact_left_out import ExtendedLeftOut

_TRUSTED = 2e-9  # a limit on `doubts`; random trials found true errors at most twice as large
_PROMISED = 1e-8


def ridge_path(design: Design, intercept: bool, ridges: np.ndarray) -> RidgePath:
    """Factor the smaller side of a table that has features."""
    table = design.table
    table.require_rows()
    return (ByRows if table.terms > table.rows else ByColumns)(design, intercept, ridges)


def left_out(path: RidgePath, which: slice, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """The `sums` and, with `keep`, the `errors` of `LeftOut`, redone more exactly if in doubt."""
    found = path.left_out(which, keep)
    if found.doubts.max() > _TRUSTED and path.sharpen():
        found = path.left_out(which, keep)
    sums, errors, doubts = found
    (doubtful,) = np.nonzero(doubts > _TRUSTED)
    if not len(doubtful):
        return sums, errors
    ridges = path.ridges[which]
    extended = ExtendedLeftOut(path.design, path.problem, ridges[doubtful].min())
    for place in doubtful[ridges[doubtful].argsort()]:
        redone, doubts[place] = extended.errors(ridges[place])
        sums[place] = redone**2 @ extended.weights
        if keep:
            errors[place] = redone
    if not doubts.max() <= _PROMISED:
        warn(
            f"the leave-one-out score of alpha={ridges[doubts.argmax()]:g} may have fewer than 8 "
            "correct digits: the columns are nearly dependent, and so small an alpha hardly holds "
            "them. Use larger alphas.",
            AccuracyWarning,
        )
    return sums, errors
