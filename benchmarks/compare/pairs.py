"""Calls of fastols, each beside one other call: a plainer one of its own, or a peer's."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib.util import find_spec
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
        if self.peer and not find_spec(self.peer):
            return None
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


def _clustered(formula, frame, cov_type="cluster"):
    return fastols.ols(formula, data=frame, cov_type=cov_type, clusters="state")


def _jackknife(p, effects, rows):
    import pyfixest

    frame = data.in_states(rows, p)
    formula = data.states_formula(p, effects)
    options = {"vcov": {"CRV3": "state"}, "ssc": pyfixest.ssc(k_adj=False, G_adj=False)}
    options["copy_data"] = False
    factor = np.sqrt(1 - 1 / frame["state"].nunique())
    return (
        lambda: _clustered(formula, frame, "jackknife")["x0"].stderr,
        lambda: pyfixest.feols(formula, frame, **options).se()["x0"] * factor,
    )


def _many_clusters(rows):
    given = data.states_formula(8), data.in_states(rows, 8, states=rows // 10)
    return lambda: _clustered(*given, "jackknife").stderr, lambda: _clustered(*given).stderr


def _bootstrap(rows):
    from wildboottest.wildboottest import WildboottestCL

    frame = data.in_states(rows, 8)
    fit = _clustered(data.states_formula(8), frame)
    X = np.column_stack([np.ones(rows), frame[list(fit.feature_names)]])
    y, states = frame["y"].to_numpy(), frame["state"].to_numpy()

    def peer():
        test = WildboottestCL(X, y, states, R=np.eye(9)[1], B=9999, seed=0)
        test.get_scores(bootstrap_type="11", impose_null=True)
        test.get_weights(weights_type="rademacher")
        for step in ("numer", "denom", "tboot", "vcov", "tstat", "pvalue"):
            getattr(test, f"get_{step}")()
        return test.t_stat

    return lambda: fit.bootstrap_test("x0 = 0", frame).statistic, peer


def _by_time(rows):
    formula = data.states_formula(2, "state + year")
    frame = data.in_states(rows, 2, states=rows // 25)
    return (
        lambda: fastols.ols(formula, data=frame, cov_type="HAC", lags=3, on="year").stderr,
        lambda: _clustered(formula, frame).stderr,
    )


def _option(rows, formula=data.FLIGHTS, is_lazy=False, **options):
    """A fit of flights with some options, and the plain one."""
    frame = _flights(rows)["data"]
    metres = (frame["distance"] * 1609.344).round()
    frame = given = frame.assign(metres=metres, season=np.linspace(0, 1, rows))
    if is_lazy:
        import polars

        frame = polars.from_pandas(frame)
        given = frame.lazy()
    return (
        lambda: fastols.ols(formula, data=given, **options).stderr,
        lambda: fastols.ols(formula, data=frame).stderr,
    )


def _all_absorbed(rows):
    formula = data.FLIGHTS.replace("+ origin", "| plane + origin")
    return _option(rows, formula)[0], _option(rows)[1]


def _method(name, rows):
    plain = partial(fastols.ols, **_flights(rows))
    return partial(getattr(plain(), name), _flights(rows)["data"]), plain


def _beside_plain(calls, target):
    return Pair(calls, "the plain fit", target, 2 * 10**6)


_BY_PLANE = {"cov_type": "cluster", "clusters": "plane"}
_NUMBERS = "delay ~ distance + air_time + hour + season"
_NEARLY_DEPENDENT = data.FLIGHTS + " + metres"
_ONE = "one `ols`"
_few_levels = partial(_flights, formula="delay ~ distance + np.log(hour) + carrier")

SECTIONS = {
    "options": {
        "a Polars `LazyFrame`": _beside_plain(partial(_option, is_lazy=True), 2),
        "HC1": _beside_plain(partial(_option, cov_type="HC1"), 3),
        "HC3": _beside_plain(partial(_option, cov_type="HC3"), 3),
        "HC1 on the `LazyFrame`": _beside_plain(partial(_option, is_lazy=True, cov_type="HC1"), 5),
        "clusters by 4,000 text keys": _beside_plain(partial(_option, **_BY_PLANE), 4),
        "the same, with 4 numbers alone": _beside_plain(
            partial(_option, formula=_NUMBERS, **_BY_PLANE), 5
        ),
        "HC1, with the distance in metres too": _beside_plain(
            partial(_option, formula=_NEARLY_DEPENDENT, cov_type="HC1"), 3
        ),
        "HAC in the rows' order": _beside_plain(partial(_option, cov_type="HAC", lags=5), 3),
        "clusters by those keys and by 19 hours": _beside_plain(
            partial(_option, cov_type="cluster", clusters=["plane", "hour"]), 4
        ),
        "4,000 levels absorbed, beside the dummies": _beside_plain(
            partial(_option, absorb="plane"), 4
        ),
        "those and the other categories absorbed": _beside_plain(_all_absorbed, 4),
        "`influence`": _beside_plain(partial(_method, "influence"), 3),
        "`predict_interval`": _beside_plain(partial(_method, "predict_interval"), 3),
    },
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
        "jackknife, 1e6 x 8, 40 clusters": Pair(
            partial(_jackknife, 8, ""), "pyfixest", 1 / 15, peer="pyfixest"
        ),
        "jackknife, 1e6 x 3 and year effects": Pair(
            partial(_jackknife, 3, "year"), "pyfixest", 1 / 200, peer="pyfixest"
        ),
        "jackknife, 1e6 x 8, 1e5 clusters": Pair(_many_clusters, "clustered errors", 5),
        "bootstrap of 9,999 draws, 1e6 x 8": Pair(
            _bootstrap, "wildboottest", 1 / 10, peer="wildboottest"
        ),
        "Driscoll-Kraay, 1e6 x 2 and two factors": Pair(_by_time, "clustered errors", 1.3),
    },
}
PAIRS = {name: pair for section in SECTIONS.values() for name, pair in section.items()}
