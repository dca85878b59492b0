"""Seeded panels for the benchmarks of absorbed effects, from well connected to barely connected."""

from functools import partial
from typing import NamedTuple

import numpy as np

YEARS = 10
_WORKERS_A_FIRM = 23


class Panel(NamedTuple):
    keys: list[np.ndarray]  # each factor's integer codes
    X: np.ndarray
    y: np.ndarray


def _firms(n):
    return max(n // YEARS // _WORKERS_A_FIRM, 2)


def _with_workers_and_years(firm):
    worker, year = np.divmod(np.arange(len(firm)), YEARS)
    return [worker, firm, year]


def _random(rng, n, factors=3):
    """Every year each worker joins any firm."""
    return _with_workers_and_years(rng.integers(_firms(n), size=n))[:factors]


def _ring(rng, n):
    """Every year each worker joins the next firm, so that far firms are linked by long chains."""
    return _with_workers_and_years(np.arange(n) % _firms(n))


def careers(rng, workers, years, mobility):
    """Each worker's firm in each year. `mobility` is the chance of a new job in a later year.

    There is a firm for every five workers, and their sizes have a Pareto tail.
    """
    starts_job = rng.random((workers, years)) < mobility
    starts_job[:, 0] = True
    sizes = 1 + rng.pareto(1.5, max(workers // 5, 2))
    employers = rng.choice(len(sizes), np.count_nonzero(starts_job), p=sizes / sizes.sum())
    return employers[np.cumsum(starts_job) - 1].reshape(workers, years)


def _movers(rng, n, mobility):
    return _with_workers_and_years(careers(rng, n // YEARS, YEARS, mobility).ravel())


def _skewed(rng, n):
    """Zipf's law: one level has a quarter of the rows, and most have a single one."""
    return [rng.zipf(1.3, n) % (n // 10), rng.zipf(1.5, n) % (n // 50), rng.integers(20, size=n)]


def _independent(rng, n, factors, rows_a_level):
    return [rng.integers(n // rows_a_level, size=n) for _ in range(factors)]


def _local(rng, n):
    """A level of the first factor meets only five neighbouring levels of the second."""
    first = rng.integers(n // 8, size=n)
    return [first, first + rng.integers(5, size=n)]


def _nearly_nested(rng, n):
    """Each factor groups neighbouring levels of the one before, with some overlap."""
    first = rng.integers(n // 10, size=n)
    second = first // 3 + rng.integers(3, size=n)
    return [first, second, second // 4 + (rng.random(n) < 0.02)]


# name: a function of a generator and a number of rows that returns the keys
_WORKER_PANELS = {
    "one factor": partial(_random, factors=1),
    "two factors": partial(_random, factors=2),
    "random": _random,
    "ring": _ring,
    "movers 5%": partial(_movers, mobility=0.05),
    "movers 0.5%": partial(_movers, mobility=0.005),
}
OTHER_SHAPES = {
    "skewed": _skewed,
    "two large": partial(_independent, factors=2, rows_a_level=8),
    "two large, local": _local,
    "three large": partial(_independent, factors=3, rows_a_level=10),
    "three large, nearly nested": _nearly_nested,
}
DESIGNS = _WORKER_PANELS | OTHER_SHAPES
WORKER_FIRM_YEAR = ("random", "ring", "movers 5%", "movers 0.5%")


def draw_effects(rng, keys):
    """A standard normal effect for each level of each factor."""
    return [rng.standard_normal(key.max() + 1) for key in keys]


def draw_rows(rng, keys, effects, p):
    """Every slope is 1. X moves with the first two factors, so a fit without them is biased."""
    by_row = [values[key] for values, key in zip(effects, keys, strict=True)]
    X = rng.standard_normal((len(keys[0]), p))
    X += sum(by_row[:2])[:, None] / 2
    return Panel(keys, X, X.sum(axis=1) + sum(by_row) + rng.standard_normal(len(X)))


def panel(design, n, p=2, shuffled=False, seed=0):
    """One of `DESIGNS`. `n` is a multiple of `YEARS`, and at least 100."""
    rng = np.random.default_rng(seed)
    keys = DESIGNS[design](rng, n)
    keys, X, y = draw_rows(rng, keys, draw_effects(rng, keys), p)
    order = rng.permutation(n) if shuffled else slice(None)
    return Panel([np.ascontiguousarray(key[order]) for key in keys], X[order], y[order])
