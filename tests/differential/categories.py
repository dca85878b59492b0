"""Categorical terms to put beside any features. formulaic makes their dummies for the truth."""

from collections.abc import Callable
from typing import NamedTuple

import formulaic
import numpy as np
import pandas as pd

from tests.formulas.reference import categorical

_LEVELS = [f"level {code:02}" for code in range(20)]  # more than any rows have


def _even(rng, n, levels):
    return 1 + rng.permutation(n) % levels


def _two_factors(rng, n):
    return {"g": _even(rng, n, 4), "h": _even(rng, n, 3)}


def _nested(rng, n):
    g = _even(rng, n, 6)
    return {"g": g, "h": g // 3}


def _rare_base(rng, n):
    return {"g": np.minimum(rng.permutation(n), 1)}


def _slopes(rng, n):
    return {"g": _even(rng, n, 3), "m": rng.integers(1, 99, n) + rng.choice([0, 20_000])}


class Categories(NamedTuple):
    terms: str
    draw: Callable  # (rng, rows) -> the codes of g and h, and the numbers m, by name
    may_lack_cells: bool = False  # the only reason for which its dummies can be dependent


CATEGORIES = {
    "none": None,
    "one factor": Categories("g", lambda rng, n: {"g": _even(rng, n, 12)}),
    "rare base": Categories("g", _rare_base),
    "two factors": Categories("g + h", _two_factors),
    "nested": Categories("g + h", _nested),
    "crossed": Categories("g * h", _two_factors, may_lack_cells=True),
    "slopes": Categories("g + m:g", _slopes),
    "named base": Categories("m:C(g, Treatment('level 02'))", _slopes),
    "computed": Categories("g + I(4 * `m` - 1):g", _slopes),
}


def raw_columns(factors, declared=False):
    """Codes, with NaN for a null, as text or as a categorical type that has unused levels."""
    columns = dict(factors)
    for name in columns.keys() - {"m"}:
        codes = np.nan_to_num(columns[name], nan=-1).astype(int)
        column = pd.Series(pd.Categorical.from_codes(codes, _LEVELS))
        columns[name] = column if declared else column.astype("string")
    return columns


def dummies_of(factors, terms, intercept, has_every_level):
    frame = pd.DataFrame(raw_columns(factors))
    frame = frame.astype({name: object for name in factors if name != "m"})
    options = {"context": {"C": categorical}, "ensure_full_rank": not has_every_level}
    matrix = formulaic.model_matrix(f"{intercept:d} + {terms}", frame, **options)
    return matrix.to_numpy()[:, intercept:]
