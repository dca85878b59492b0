"""What `cross_validate` returns."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastols._inputs.frames.new_frames import make_frame
from fastols._public import public
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._results.report.candidates import report_candidates
from fastols._selection.scoring import HeldOutScores
from fastols._selection.searches import Search


@public
class CrossValidation:
    """Candidate models and their held-out errors. `cv[i]` is candidate i, fitted to all the rows.

    Attributes
    ----------
    best_index, simplest_index : int
        The places of `best` and `simplest`, here and in `to_frame()`.
    nobs, n_dropped : int
        The number of rows used, and of those that `missing="drop"` left out.
    n_folds : int
        The number of folds that were scored.
    """

    def __init__(
        self,
        search: Search,
        scores: HeldOutScores,
        name: str | None,
        nobs: int,
        n_dropped: int,
        n_folds: int,
    ) -> None:
        self._search = search
        self._scores = scores
        self._name = name
        self._candidates = search.candidates
        self._schema = search.candidates[0].model.schema
        self.best_index = scores.best
        self.simplest_index = scores.simplest
        self.nobs = nobs
        self.n_dropped = n_dropped
        self.n_folds = n_folds

    def __len__(self) -> int:
        return len(self._candidates)

    def __getitem__(self, place: int) -> Fit:
        if not isinstance(place, Integral):
            raise TypeError(f"a candidate is picked by its number, not {place!r}. See also cv.best")
        if not -len(self) <= int(place) < len(self):
            raise IndexError(f"there is no candidate {place}: there are {len(self)}")
        solution, schema = self._search.solve(int(place) % len(self))
        solution.moments.dropped = self.n_dropped
        warn_of_solution(solution, schema)
        return Fit(solution, schema)

    @cached_property
    def best(self) -> Fit:
        """The candidate with the least held-out error."""
        return self[self.best_index]

    @cached_property
    def simplest(self) -> Fit:
        """The simplest candidate whose error is within one standard error of the best's."""
        return self[self.simplest_index]

    @property
    def _alphas(self) -> np.ndarray:
        return np.array([candidate.alpha for candidate in self._candidates])

    @property
    def _term_counts(self) -> np.ndarray:
        return np.array([len(candidate.chosen) for candidate in self._candidates])

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each candidate: `formula`, `alpha`, `n_terms`, `mse`, `mse_stderr` and `r2`.

        `backend` is as in `Fit.to_frame`.
        """
        columns = {
            "formula": np.array([candidate.text for candidate in self._candidates], object),
            "alpha": self._alphas,
            "n_terms": self._term_counts,
            "mse": self._scores.mse,
            "mse_stderr": self._scores.mse_stderr,
            "r2": self._scores.r2,
        }
        copies = [(name, values.copy()) for name, values in columns.items()]
        return make_frame(copies, backend, self._schema.backend, nan_is_null=True)

    def __repr__(self) -> str:
        return report_candidates(self).text()

    def _repr_html_(self) -> str:
        return report_candidates(self).html()
