"""The entry points. Each fits a problem's rows in its own way, and returns an `Answer`."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import fastols
from tests.differential.categories import CATEGORIES, raw_columns
from tests.differential.containers import CONTAINERS, FRAMES, columns_of, dense
from tests.differential.problems import LAGS, generator
from tests.differential.promises import Promise
from tests.differential.sizes import ONLY_CATEGORIES, ONLY_SPARSE, SIZES

RIDGES = {"none": 0.0, "plain": 1.0, "small": 1e-6, "tiny": 1e-14, "large": 1e6}
_HOUR = np.timedelta64(1, "h")
# The times of some ages, the length of so many steps, and whether the steps are exactly alike.
_CLOCKS = [
    (lambda ages: 2**62 - ages, int, True),
    (lambda ages: -ages / 4, lambda steps: steps / 4, True),
    (lambda ages: np.datetime64("2024-03-01T00", "s") - ages * _HOUR, _HOUR.__mul__, True),
    (lambda ages: 2024.1 - ages / 12, lambda steps: steps / 12, False),
    (lambda ages: (np.datetime64("2025-03") - ages).astype("M8[D]") - 1, "{}mo".format, False),
]


@dataclass
class Answer:
    """Arrays have a row for each target. None stands for what the entry point does not give."""

    coef: np.ndarray
    intercept: np.ndarray
    rank: int  # with any absorbed effects
    nobs: int
    sigma: np.ndarray | None
    r2: np.ndarray  # within any absorbed effects
    stderr: np.ndarray | None
    predictions: np.ndarray  # for the last few of the small problem's rows, in the last block
    rss: np.ndarray | None = None
    iterated: bool = False  # then the rank is only an upper bound, and sigma with it
    fvalue: np.ndarray | None = None  # under clusters


def _absorb(keys, hold=np.asarray):
    return {} if keys is None else {"absorb": list(map(hold, keys.T))}


def _answer(fit, case, problem, predict=None):
    iterated = fit.solver == "conjugate"
    if problem.raw.factors:
        probes = _frame(case, problem.raw)
    else:
        probes = CONTAINERS[case.container](problem.probes())
    absorbed = problem.raw.absorbed
    predictions = (predict or fit.predict)(probes, **_absorb(absorbed))
    return Answer(
        coef=np.atleast_2d(fit.coef),
        intercept=np.atleast_1d(fit.intercept),
        rank=fit.rank if absorbed is None else fit.nobs - fit.df_resid,
        nobs=fit.nobs,
        sigma=None if iterated else np.atleast_1d(fit.sigma),
        r2=np.atleast_1d(fit.r2 if absorbed is None else fit.r2_within),
        stderr=None if RIDGES[case.ridge] or iterated else np.atleast_2d(fit.stderr),
        predictions=np.atleast_2d(predictions.T),
        rss=np.atleast_1d(fit.rss),
        iterated=iterated,
        fvalue=np.atleast_1d(fit.fvalue) if fit.cov_type == "cluster" else None,
    )


def _answer_among(fits, f, case, prediction):
    return Answer(
        coef=np.atleast_2d(fits.coef[f]),
        intercept=np.atleast_1d(fits.intercept[f]),
        rank=fits.rank[f],
        nobs=fits.nobs[f],
        sigma=np.atleast_1d(fits.sigma[f]),
        r2=np.atleast_1d(fits.r2[f]),
        stderr=None if RIDGES[case.ridge] else np.atleast_2d(fits.stderr[f]),
        predictions=np.reshape(prediction, (-1, 1)),
    )


def _model(case):
    return {"intercept": case.intercept, "ridge": RIDGES[case.ridge], "missing": case.missing}


def _error_options(case, clusters):
    """`clusters` holds the keys for one way, and those for two."""
    errors = {
        "cluster": {"cov_type": "cluster", "clusters": clusters[0]},
        "two-way": {"cov_type": "cluster", "clusters": clusters[1]},
        "HAC": {"cov_type": "HAC", "lags": LAGS},
    }
    return errors.get(case.cov, {"cov_type": case.cov})


def _times(case, rows):
    """With absorbed effects, HAC needs the rows' order as `on`."""
    return {"on": np.arange(len(rows))} if case.cov == "HAC" and rows.absorbed is not None else {}


def _ols_options(case, clusters):
    return _model(case) | {"solver": case.solver} | _error_options(case, clusters)


def _arrays(case, rows):
    return CONTAINERS[case.container](rows.X), rows.y


def _batches(case, rows):
    """A long batch and a few last rows, perhaps after a few first ones."""
    rng = generator(case, "batches")
    cuts = {0, int(rng.choice([0, 0, 1, len(rows) // 2])), max(len(rows) - rng.integers(1, 9), 1)}
    return [rows[picks] for picks in np.split(np.arange(len(rows)), sorted(cuts)[1:])]


def _columns(case, rows):
    weights = {} if rows.weights is None else {"w": rows.weights}
    X = columns_of(rows.X) | raw_columns(rows.factors, case.declared)
    absorbed = {} if rows.absorbed is None else columns_of(rows.absorbed, "f")
    return X | columns_of(rows.Y, "y") | columns_of(rows.clusters, "g") | weights | absorbed


def _frame(case, rows):
    return FRAMES.get(case.container, pd.DataFrame)(_columns(case, rows))


def _formula(case, rows):
    targets = " + ".join(f"y{t}" for t in range(case.targets))
    features = " + ".join(f"x{j}" for j in range(rows.X.shape[1]))
    return f"{targets} ~ {features} + {CATEGORIES[case.categories].terms}"


def arguments_of(case, rows):
    """X, y and data; and the same rows as `predict` takes them."""
    if rows.factors:
        data = _frame(case, rows)
        return {"X": _formula(case, rows), "data": data}, data
    X, y = _arrays(case, rows)
    return {"X": X, "y": y}, X


def _ols_by_names(case, problem, select, **data):
    """`select` turns a name, or a list of names, into an argument of `ols`."""
    rows = problem.rows
    X = [f"x{j}" for j in range(rows.X.shape[1])]
    y = "y0" if case.targets == 1 else [f"y{t}" for t in range(case.targets)]
    weights = None if rows.weights is None else select("w")
    options = _ols_options(case, [select("g0"), select(["g0", "g1"])])
    if rows.absorbed is not None:
        options["absorb"] = select(list(columns_of(rows.absorbed, "f")))
    variables = [_formula(case, rows)] if rows.factors else [select(X), select(y)]
    fit = fastols.ols(*variables, weights=weights, **data, **options, **_times(case, rows))
    return _answer(fit, case, problem)


def _perhaps_pickled(case, model):
    # The pickle of a wider estimator lacks the summary that `partial_fit` goes on from.
    is_narrow = SIZES[case.size].columns < 100 and getattr(model, "n_features_in_", 0) <= 256
    is_pickled = generator(case, "pickling").random() < 0.3 and is_narrow
    return pickle.loads(pickle.dumps(model)) if is_pickled else model


def _ols(case, problem):
    rows = problem.rows
    options = _ols_options(case, [rows.clusters[:, 0], rows.clusters]) | _absorb(rows.absorbed)
    arguments, _ = arguments_of(case, rows)
    fit = fastols.ols(**arguments, weights=rows.weights, **options, **_times(case, rows))
    return _answer(_perhaps_pickled(case, fit), case, problem)


def _counted(case, problem):
    """Each of the repeated rows comes twice, with counts that add up to its copies."""
    rows = problem.rows
    alone = 2 * (rows.absorbed is not None and rows.absorbed[0, -1] == -2)  # the singletons
    distinct = np.arange(alone, alone + (len(rows) - alone) // problem.copies)
    firsts = generator(case, "counts").integers(0, problem.copies + 1, len(distinct))
    counts = np.r_[[1] * alone, firsts, problem.copies - firsts]
    rows = rows[np.r_[:alone, distinct, distinct]]
    options = _ols_options(case, [rows.clusters[:, 0], rows.clusters]) | _absorb(rows.absorbed)
    fit = fastols.ols(**arguments_of(case, rows)[0], weights=rows.weights, counts=counts, **options)
    return _answer(_perhaps_pickled(case, fit), case, problem)


def _stream(case, problem):
    frames = [_frame(case, rows) for rows in _batches(case, problem.rows)]
    return _ols_by_names(case, problem, lambda names: names, data=frames)


def _reshuffled(case, problem):
    """A stream that gives its rows in another order, and in other batches, on each reading."""
    rng = generator(case, "readings")

    def batches():
        order = rng.permutation(len(problem.rows))
        halves = np.split(order, [rng.integers(1, len(order))])
        return [_frame(case, problem.rows[picks]) for picks in halves]

    return _ols_by_names(case, problem, lambda names: names, data=batches)


def _dask_frame(case, problem):
    frame = dd.from_pandas(_frame(case, problem.rows), npartitions=3)
    return _ols_by_names(case, problem, lambda names: names, data=frame)


def _dask_merged(case, problem):
    """Columns picked from a shuffled frame, whose order of rows Dask does not fix."""
    keys = np.arange(len(problem.rows)) % 7
    left = dd.from_pandas(_frame(case, problem.rows).assign(key=keys), npartitions=3)
    right = dd.from_pandas(pd.DataFrame({"key": range(7), "unused": 0}), npartitions=2)
    return _ols_by_names(case, problem, left.merge(right, on="key").__getitem__)


def _dask_array(case, problem):
    rows = problem.rows

    def chunked(values, parts):
        return None if values is None else da.from_array(values, {0: len(rows) // parts + 1})

    options = _ols_options(case, [chunked(rows.clusters[:, 0], 3), chunked(rows.clusters, 3)])
    options |= _absorb(rows.absorbed, partial(chunked, parts=2))
    X, y = chunked(dense(rows.X), 3), chunked(rows.y, 2)
    return _answer(fastols.ols(X, y, weights=chunked(rows.weights, 3), **options), case, problem)


def _own_instrument(case, problem):
    """Two stages are plain least squares if the last feature's instrument is a copy of it."""
    rows = problem.rows
    columns = _columns(case, rows)
    *exogenous, last = columns_of(rows.X)
    terms = " + ".join([f"{case.intercept:d}", *exogenous, f"[{last} ~ copy]"])
    fit = fastols.iv(
        f"{' + '.join(columns_of(rows.Y, 'y'))} ~ {terms}",
        data=FRAMES[case.container](columns | {"copy": columns[last]}),
        weights=rows.weights,
        missing=case.missing,
        **_error_options(case, ["g0", ["g0", "g1"]]),
        **_absorb(rows.absorbed),
        **_times(case, rows),
    )
    return _answer(fit, case, problem)


def _accumulator(case, problem):
    *earlier, last = _batches(case, problem.rows)
    total = fastols.Accumulator(case.intercept)
    for rows in earlier:
        total.update(*_arrays(case, rows), weights=rows.weights, missing=case.missing)
    other = fastols.Accumulator(case.intercept)
    other.update(*_arrays(case, last), weights=last.weights, missing=case.missing)
    return _answer((total + other).solve(RIDGES[case.ridge]), case, problem)


def _with_decoys(rows, picks, decoys):
    """Decoys have the opposite y, so their fits are as hard, and any mix-up shows."""
    picked = rows[picks]
    return replace(picked, Y=np.where(decoys[:, None], -picked.Y, picked.Y))


def _alternating(rows):
    """Each row after a decoy of itself, and keys that tell them apart."""
    by = np.arange(2 * len(rows)) % 2
    return _with_decoys(rows, np.arange(len(rows)).repeat(2), by == 0), by


def _grouped(case, problem):
    rows, by = _alternating(problem.rows)
    arguments, X = arguments_of(case, rows)
    fits = fastols.grouped(**arguments, by=by, weights=rows.weights, min_rows=1, **_model(case))
    return _answer_among(fits, 1, case, fits.predict(X, by=by)[-1])


def _last_window(case, problem, rows, **series):
    arguments, X = arguments_of(case, rows)
    fits = fastols.rolling(
        **arguments, weights=rows.weights, min_rows=problem.nobs, **series, **_model(case)
    )
    return _answer_among(fits, -1, case, fits.predict(X)[-1])


def _rolling(case, problem):
    n = len(problem.rows)
    places = np.arange(-generator(case, "lead").integers(40), n)
    return _last_window(case, problem, _with_decoys(problem.rows, places % n, places < 0), window=n)


def _expanding(case, problem):
    rows, by = _alternating(problem.rows)
    return _last_window(case, problem, rows, window=None, by=by)


def _undecayed(answer, decay):
    """With errors that count every row, instead of the effective ones of their decay."""
    effective = decay.sum() ** 2 / (decay @ decay)
    if effective <= answer.rank + 0.01:
        return replace(answer, sigma=None, stderr=None)
    factor = np.sqrt((effective - answer.rank) / (answer.nobs - answer.rank))
    return replace(
        answer,
        sigma=answer.sigma * factor * np.sqrt(decay.sum() / effective),
        stderr=None if answer.stderr is None else answer.stderr * factor,
    )


def _made_up_for(decay, rows):
    """With weights that the decay turns into their own."""
    return replace(rows, weights=(1 if rows.weights is None else rows.weights) / decay)


def _decaying(case, problem):
    n = len(problem.rows)
    half_life = 2.0 ** (n.bit_length() - generator(case, "half-life").integers(4))
    decay = 0.5 ** (np.arange(n)[::-1] / half_life)
    rows, by = _alternating(_made_up_for(decay, problem.rows))
    answer = _last_window(case, problem, rows, half_life=half_life, by=by)
    return _undecayed(answer, decay[problem.rows.are_fitted()])


def _by_time(case, problem):
    """Rows are out of order and tied. Each has a decoy that is exactly one window older."""
    rng = generator(case, "times")
    span = int(rng.choice([1, 7, 1000]))
    ages = np.append(rng.integers(span, size=len(problem.rows) - 1), 0)
    times, length, is_even = _CLOCKS[rng.integers(len(_CLOCKS))]
    half_life = 2 ** span.bit_length() if is_even and rng.random() < 0.5 else None
    decay = 0.5 ** (ages / (half_life or np.inf))
    rows, is_own = _alternating(_made_up_for(decay, problem.rows) if half_life else problem.rows)
    on = times(ages.repeat(2) + span * (1 - is_own))
    reach = {"window": length(span), "half_life": half_life and length(half_life)}
    answer = _last_window(case, problem, rows, on=on, **reach)
    return _undecayed(answer, decay[problem.rows.are_fitted()])


def _new_estimator(case):
    if ridge := RIDGES[case.ridge]:
        return fastols.Ridge(ridge, fit_intercept=case.intercept)
    return fastols.LinearRegression(fit_intercept=case.intercept)


def _after(step, case, problem, rows):
    model = step(*_arrays(case, rows), sample_weight=rows.weights)
    answer = _answer(model.result_, case, problem, model.predict)
    intercept = np.broadcast_to(model.intercept_, case.targets)
    return replace(answer, coef=np.atleast_2d(model.coef_), intercept=intercept)


def _estimator(case, problem):
    return _after(_new_estimator(case).fit, case, problem, problem.rows)


def _ridge_cv(case, problem):
    model = fastols.RidgeCV([RIDGES[case.ridge]], fit_intercept=case.intercept)
    return _after(model.fit, case, problem, problem.rows)


def _in_batches(case, problem, first_step):
    *earlier, last = _batches(case, problem.rows)
    model = _new_estimator(case)
    with warnings.catch_warnings(action="ignore"):  # they are about fewer rows
        for i, rows in enumerate(earlier):
            step = model.partial_fit if i else getattr(model, first_step)
            step(*_arrays(case, rows), sample_weight=rows.weights)
    return _after(_perhaps_pickled(case, model).partial_fit, case, problem, last)


def _cross_validated(case, problem):
    """The last candidate, which has every term, from the merged summaries of two or three folds."""
    rows = problem.rows
    rng = generator(case, "folds")
    arguments, _ = arguments_of(case, rows)
    can_search = arguments.get("y") is not None and SIZES[case.size].is_stack
    cv = fastols.cross_validate(
        **arguments,
        search=rng.choice([None, "forward", "backward"]) if can_search else None,
        folds=min(int(rng.integers(2, 4)), problem.nobs),
        weights=rows.weights,
        intercept=case.intercept,
        missing=case.missing,
    )
    return _answer(cv[-1], case, problem)


def _descent(case, problem):
    rows = problem.rows
    fit = fastols.gradient_descent(*_arrays(case, rows), weights=rows.weights, **_model(case))
    return _answer(fit, case, problem)


@dataclass
class Entry:
    run: Callable  # (case, problem) -> Answer
    promise: Promise
    only: dict = field(default_factory=dict)  # the choices that it takes, where not all
    estimator: bool = False  # no constant acts as its intercept, and exact dependence is quiet
    other_fits: bool = False  # it also fits other rows, which may draw warnings of their own
    formulas: bool = False  # it takes them, and so categorical terms
    many: bool = False  # a level that a fit lacks gives NaN, and no warning
    absorbs: bool = False
    instruments: bool = False  # no constant acts as its intercept, and one may be called redundant


_FACTORED = {"size": [name for name in SIZES if name not in ONLY_SPARSE]}
_NARROW = {"size": [name for name, size in SIZES.items() if size.columns < 100]}
_STACKS = {"size": [name for name, size in SIZES.items() if size.is_stack and name != "small"]}
_WINDOWS = {"size": [name for name in _NARROW["size"] if name not in ONLY_CATEGORIES]}
_STREAMED = {"cov": ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "two-way"]}
_DASK = _STREAMED | _NARROW | {"container": ["array"]}
_PLAIN = {"cov": ["classical"], "solver": ["auto"]}
_SKLEARN = _PLAIN | {"missing": ["raise"], "container": [c for c in CONTAINERS if c != "masked"]}
_TWO_STAGES = _NARROW | {
    "container": list(FRAMES),
    "ridge": ["none"],
    "cov": ["classical", "HC0", "HC1", "cluster", "two-way", "HAC"],
    "solver": ["auto"],
}

_of_windows = partial(
    Entry, promise=Promise.ONE_PASS, only=_PLAIN | _WINDOWS, formulas=True, many=True
)

ENTRIES = {
    "ols": Entry(_ols, Promise.IN_MEMORY, formulas=True, absorbs=True),
    "counts": Entry(_counted, Promise.IN_MEMORY, _STREAMED | _STACKS, formulas=True, absorbs=True),
    "stream": Entry(
        _stream,
        Promise.ONE_PASS,
        _STREAMED | _FACTORED | {"container": list(FRAMES)},
        formulas=True,
        absorbs=True,
    ),
    "reshuffled": Entry(
        _reshuffled,
        Promise.ONE_PASS,
        _STREAMED | _NARROW | {"container": list(FRAMES)},
        formulas=True,
        absorbs=True,
    ),
    "dask array": Entry(_dask_array, Promise.ONE_PASS, _DASK, absorbs=True),
    "dask frame": Entry(_dask_frame, Promise.ONE_PASS, _DASK, formulas=True, absorbs=True),
    "dask merged": Entry(_dask_merged, Promise.ONE_PASS, _DASK, absorbs=True),
    "accumulator": Entry(_accumulator, Promise.ONE_PASS, _PLAIN | _FACTORED),
    "grouped": Entry(_grouped, Promise.IN_MEMORY, _PLAIN | _FACTORED, formulas=True, many=True),
    "rolling": _of_windows(_rolling, other_fits=True),
    "expanding": _of_windows(_expanding),
    "half-life": _of_windows(_decaying),
    "by time": _of_windows(_by_time, other_fits=True),
    "estimator": Entry(_estimator, Promise.IN_MEMORY, _SKLEARN, estimator=True),
    "RidgeCV": Entry(
        _ridge_cv,
        Promise.IN_MEMORY,
        _SKLEARN | _FACTORED | {"ridge": list(RIDGES)[1:]},
        estimator=True,
    ),
    "partial_fit": Entry(
        partial(_in_batches, first_step="partial_fit"),
        Promise.ONE_PASS,
        _SKLEARN | _FACTORED,
        estimator=True,
    ),
    "fit, partial_fit": Entry(
        partial(_in_batches, first_step="fit"),
        Promise.ONE_PASS,
        _SKLEARN | _FACTORED,
        estimator=True,
    ),
    "cross_validate": Entry(
        _cross_validated,
        Promise.ONE_PASS,
        _PLAIN | _FACTORED | {"ridge": ["none"], "targets": [1]},
        formulas=True,
    ),
    "descent": Entry(_descent, Promise.DESCENT, _PLAIN),
    "iv": Entry(_own_instrument, Promise.ONE_PASS, _TWO_STAGES, absorbs=True, instruments=True),
}
