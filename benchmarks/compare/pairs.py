"""Calls of fastols, each beside one other call: a plainer one of its own, or a peer's."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

import fastols
from benchmarks import data
from benchmarks.compare.timing import FULL, QUICK, interleave

_AGREEMENT = 1e-6


class Pair(NamedTuple):
    """`calls` takes a number of rows, and gives our call and the other. A peer's must agree."""

    calls: Callable
    other: str
    target: float  # the most that our time over the other's should be
    rows: int = 10**6
    peer: str | None = None  # the module that the other call needs

    def measure(self, quick):
        ours, other = self.calls(4000 if quick else self.rows)
        answers = ours(), other()  # which also compiles
        if self.peer and not np.allclose(*answers, rtol=_AGREEMENT, atol=0):
            raise ArithmeticError(f"the answers differ: {answers}")
        return interleave({"ours": ours, "other": other}, QUICK if quick else FULL)


def _arrays(rows):
    X, y = data.few_that_matter(rows, 50)
    return {"X": X, "y": y}


def _categories(rows):
    X, y, codes = data.with_categories(rows, 5, data.LEVELS)
    return {"X": data.formula(X, codes), "data": data.table(X, y, codes)}


@lru_cache(maxsize=1)
def _flights(rows, formula=data.FLIGHTS):
    return {"X": formula, "data": data.flights(rows)}


def _search(given, rows, in_order=False, **options):
    given = given(rows)
    if in_order:
        options["folds"] = np.arange(rows) * options["folds"] // rows
    return partial(fastols.cross_validate, **given, **options), partial(fastols.ols, **given)


def _updates(given, rows):
    given = given(rows)
    batches = [given["data"][rows * k // 20 : rows * (k + 1) // 20] for k in range(20)]

    def accumulate():
        total = fastols.Accumulator()
        for batch in batches:
            total.update(given["X"], data=batch)
        return total.solve()

    return accumulate, partial(fastols.ols, **given)


def _spline(rows):
    from statsmodels.formula import api

    formula = "delay ~ bs(distance, df=6) + carrier"
    frame = data.flights(rows)
    return (
        lambda: fastols.ols(formula, data=frame).rss,
        lambda: api.ols(formula, frame).fit().ssr,
    )


_ONE = "one `ols`"
_few_levels = partial(_flights, formula="delay ~ distance + np.log(hour) + carrier")

SECTIONS = {
    "choosing": {
        "10 folds in order, 1e6 x 50": Pair(
            partial(_search, _arrays, in_order=True, folds=10), _ONE, 2
        ),
        "10 random folds, 1e6 x 50": Pair(partial(_search, _arrays, folds=10), _ONE, 2),
        "lasso, 1e6 x 5 and 3 categoricals": Pair(
            partial(_search, _categories, search="lasso"), _ONE, 5
        ),
        "forward, 1e6 x 5 and 3 categoricals": Pair(
            partial(_search, _categories, search="forward"), _ONE, 10
        ),
    },
    "updates": {
        f"20 updates of 1e5 rows, {terms} terms": Pair(partial(_updates, given), _ONE, 2, 2 * 10**6)
        for terms, given in ((18, _few_levels), (135, _flights), (265, _categories))
    },
    "questions": {
        "bs(x, df=6) and a categorical, 1e6 rows": Pair(
            _spline, "statsmodels", 1 / 20, peer="statsmodels"
        ),
    },
}
PAIRS = {name: pair for section in SECTIONS.values() for name, pair in section.items()}
