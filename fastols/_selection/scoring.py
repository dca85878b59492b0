"""Scoring a search's candidates on each fold, and joining the folds' scores."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastols._by_key.splits import Split
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.held_out import held_out_rss
from fastols._core.wide import Summary
from fastols._progress import show_progress
from fastols._selection.searches import Search
from fastols._threads import map_on_threads, serial_blas


class _FoldScore(NamedTuple):
    """What one fold's rows give, in the scaling of all the rows."""

    weight: float
    mean: float  # of the target, about its shift
    variance: float
    errors: np.ndarray  # each candidate's mean squared error


class HeldOutScores(NamedTuple):
    """Each array has a value for each candidate."""

    mse: np.ndarray
    mse_stderr: np.ndarray  # NaN with one fold
    r2: np.ndarray
    best: int
    simplest: int  # of those within one standard error of the best


def _score_fold(search: Search, scaling: Scaling, split: Split) -> _FoldScore:
    training, held_out = split.summaries()
    fitted = search.fit_each(training)
    rss = [held_out_rss(held_out, each.scaling, each.values[:, None])[:, 0] for each in fitted]
    moments = held_out.moments
    own = held_out.scaling
    y = moments.terms
    ratio = scaling.scales[y] / own.scales[y]
    return _FoldScore(
        weight=moments.weight * (scaling.scales[0] / own.scales[0]),
        mean=own.shifts[y] * ratio - scaling.shifts[y] + moments.offsets[y] * ratio,
        variance=moments.squares[y] / moments.weight * ratio * ratio,
        errors=np.concatenate(rss) / moments.weight * ratio * ratio,
    )


def _run(jobs: list[Callable[[], Any]], work: int) -> list[Any]:
    finished = []

    def run(job: Callable[[], Any]) -> Any:
        result = job()
        finished.append(job)
        show_progress(len(finished), len(jobs), "fits")
        return result

    return map_on_threads(run, jobs, work)


def score_candidates(search: Search, whole: Summary, splits: list[Split]) -> HeldOutScores:
    """List the search's candidates, and score them."""
    jobs: list[Callable] = [partial(_score_fold, search, whole.scaling, each) for each in splits]
    with serial_blas() if search.uses_blas else nullcontext():
        work = whole.factor.matrix.size * search.passes
        _, *folds = _run([search.list_candidates, *jobs], work)
    weights, means, variances, errors = map(np.array, zip(*folds, strict=True))
    shares = weights / weights.sum()
    mse = np.einsum("k,kc->c", shares, errors)
    total = (shares * (variances + (means - (shares * means).sum()) ** 2)).sum()
    with np.errstate(all="ignore"):
        stderr = np.sqrt(np.einsum("k,kc->c", shares, (errors - mse) ** 2) / (len(folds) - 1))
        r2 = 1 - (mse / total if total else np.sign(mse))
        best = int(mse.argmin())
        (near,) = np.nonzero(mse <= mse[best] + np.nan_to_num(stderr[best]))
        simplest = min(near.tolist(), key=lambda j: (search.candidates[j].complexity, mse[j]))
        scale = whole.scaling.scales[whole.moments.terms]
        return HeldOutScores(mse / scale / scale, stderr / scale / scale, r2, best, simplest)
