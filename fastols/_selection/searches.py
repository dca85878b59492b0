"""The searches: which candidates there are, and how each is fitted to some rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastols._core.checks import checked_model, require_terms
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.solution import Solution
from fastols._core.wide import Summary
from fastols._inputs.schema import Penalty, Schema
from fastols._penalties.paths import Penalised, penalised_solution, warn_if_inexact
from fastols._penalties.unit_columns import UnitProblem, problem_of
from fastols._selection.model_terms import Chosen, ModelTerms
from fastols._selection.stepwise import backward_order, forward_order
from fastols._selection.submodels import least_squares_slopes, triangle_on
from fastols._selection.subsets import MOST_TERMS, best_subsets
from fastols._solvers.routes import solve_summary

_PENALISED = "ridge", "lasso"
_SEARCHES = (*_PENALISED, "forward", "backward", "subsets")


class SearchOptions(NamedTuple):
    name: str | None
    alphas: int | np.ndarray  # a count, or falling values
    l1_ratio: float

    @property
    def is_penalised(self) -> bool:
        """Whether every candidate has a penalty."""
        return self.name in _PENALISED and bool(np.all(self.alphas))


def checked_search(name: Any, alphas: Any, l1_ratio: Any) -> SearchOptions:
    if name is not None and (not isinstance(name, str) or name not in _SEARCHES):
        raise ValueError(f"search must be None or one of {', '.join(_SEARCHES)}, not {name!r}")
    if alphas is not None and name not in _PENALISED:
        raise ValueError('alphas needs search="lasso" or search="ridge"')
    if l1_ratio is not None and name != "lasso":
        raise ValueError('l1_ratio needs search="lasso"')
    l1_ratio = float(name == "lasso") if l1_ratio is None else l1_ratio
    if not isinstance(l1_ratio, Real) or not 0 <= float(l1_ratio) <= 1:
        raise ValueError(f"l1_ratio must be one number from 0 to 1, not {l1_ratio!r}")
    return SearchOptions(name, _checked_alphas(100 if alphas is None else alphas), float(l1_ratio))


def _checked_alphas(alphas: Any) -> int | np.ndarray:
    if isinstance(alphas, Integral) and not isinstance(alphas, bool) and int(alphas) > 0:
        return int(alphas)
    values = np.atleast_1d(alphas)
    are_listed = (
        values.dtype.kind in "fiu" and values.ndim == 1 and not isinstance(alphas, Integral)
    )
    if not (are_listed and len(values) and ((values >= 0) & (values < np.inf)).all()):
        raise ValueError(
            "alphas must be a positive count, or finite values that are not negative, "
            f"not {alphas!r}"
        )
    return np.unique(values.astype(float))[::-1]


class Candidate(NamedTuple):
    """A model as it is on all the rows."""

    model: ModelTerms
    chosen: Chosen
    complexity: float  # less is simpler
    alpha: float = np.nan
    given_text: str | None = None

    @property
    def text(self) -> str:
        return self.given_text or self.model.text(self.chosen)


class Slopes(NamedTuple):
    """The heights and slopes of some candidates, on all the summary's terms."""

    scaling: Scaling
    values: np.ndarray  # (candidates, terms)


class Search(ABC):
    candidates: list[Candidate]
    uses_blas = False
    passes = 1  # about how often a fit of the candidates reads its summary

    def __init__(self, models: list[ModelTerms], whole: Summary) -> None:
        self._models = models
        self._whole = whole

    @abstractmethod
    def list_candidates(self) -> None:
        """Set the `candidates`, from all the rows. It may run beside `fit_each`."""

    @abstractmethod
    def fit_each(self, training: Summary) -> Iterator[Slopes]:
        """Find and fit the candidates anew on these rows, in the same order."""

    def solve(self, place: int) -> tuple[Solution, Schema]:
        """One candidate's fit of all the rows."""
        model, chosen, *_ = self.candidates[place]
        triangle = triangle_on(self._whole, model.columns(chosen))
        solution = solve_summary(triangle, checked_model(model.schema.intercept))
        return solution, model.schema_of(chosen)


def _least_squares(model: ModelTerms, training: Summary, choices: list[Chosen]) -> Slopes:
    problem = problem_of(training, model.schema.intercept)
    slopes = least_squares_slopes(training, problem, list(map(model.columns, choices)))
    model.average_unseen(problem, slopes)
    return Slopes(problem.scaling, slopes)


def _unpenalised(model: ModelTerms, chosen: Chosen) -> Candidate:
    return Candidate(model, chosen, len(model.columns(chosen)) + model.schema.intercept)


class _AsGiven(Search):
    def list_candidates(self) -> None:
        self.candidates = [
            _unpenalised(model, range(len(model)))._replace(given_text=model.given_text)
            for model in self._models
        ]

    def fit_each(self, training: Summary) -> Iterator[Slopes]:
        return (_least_squares(model, training, [range(len(model))]) for model in self._models)


class _OfTerms(Search):
    """A candidate for each number of terms."""

    def __init__(self, models: list[ModelTerms], whole: Summary, name: str) -> None:
        super().__init__(models, whole)
        (self._model,) = models
        self._name = name
        self._parts = self._model.parts
        self._most = count = len(self._model)
        self.passes = count**2 if name == "subsets" else count
        rows = whole.moments.nobs
        self._require_room(rows)
        if name == "forward" and count >= rows:
            self._most = rows // 2  # with more, training rows would be fitted exactly

    def _require_room(self, rows: int) -> None:
        model = self._model
        if self._name == "subsets" and len(model) > MOST_TERMS:
            raise ValueError(
                f'search="subsets" takes at most {MOST_TERMS} terms, and there are {len(model):,}. '
                'Use "forward", "backward" or "lasso", or leave out some terms'
            )
        if model.widths.max() >= max(rows, 2):
            widest = model.text([int(model.widths.argmax())])
            raise ValueError(
                f"{widest} has a column for each of the {rows:,} rows, so every search would take "
                'that term first. Leave it out, or use search="lasso"'
            )
        columns = len(model.columns(range(len(model))))
        if self._name != "forward" and columns >= rows:
            raise ValueError(
                f'search="{self._name}" starts from a fit of all {columns:,} columns, which needs '
                f'more than {rows:,} rows. Use "forward" or "lasso"'
            )

    def _choices(self, summary: Summary) -> list[Chosen]:
        model = self._model
        features = model.columns(range(len(model)), "every level")
        problem = UnitProblem(summary, model.schema.intercept, features), model.widths, self._parts
        if self._name == "subsets":
            if len(model) > (rows := summary.moments.nobs):  # exact fits would rule out no subset
                raise ValueError(
                    f'search="subsets" needs as many rows as its {len(model)} terms, but a fold is '
                    f'predicted from {rows}. Use "forward" or "lasso"'
                )
            choices = best_subsets(*problem)
        else:
            is_forward = self._name == "forward"
            order = forward_order(*problem, self._most) if is_forward else backward_order(*problem)
            choices = [order[:size] for size in range(len(order) + 1)]
        return [sorted(chosen) for chosen in choices[not model.schema.intercept :]]

    def list_candidates(self) -> None:
        self.candidates = [_unpenalised(self._model, each) for each in self._choices(self._whole)]

    def fit_each(self, training: Summary) -> Iterator[Slopes]:
        yield _least_squares(self._model, training, self._choices(training))

    def solve(self, place: int) -> tuple[Solution, Schema]:
        solution, schema = super().solve(place)
        return solution, schema._replace(is_selected=True)


class _OfAlphas(Search):
    """A candidate for each alpha."""

    def __init__(self, models: list[ModelTerms], whole: Summary, options: SearchOptions) -> None:
        super().__init__(models, whole)
        (self._model,) = models
        self._every_term = range(len(self._model))
        self._columns = self._model.columns(self._every_term, "every level")
        self._l1_ratio = options.l1_ratio
        self.uses_blas = not options.l1_ratio
        alphas = options.alphas
        self._alphas = self._grid(alphas) if isinstance(alphas, int) else alphas
        self._positive = self._alphas[self._alphas > 0]
        self.passes = len(self._alphas)

    def _penalised(self, summary: Summary) -> Penalised:
        unit = UnitProblem(summary, self._model.schema.intercept, self._columns)
        return Penalised(unit, self._l1_ratio, self._model.is_numeric)

    def _grid(self, count: int) -> np.ndarray:
        """From an alpha that leaves next to nothing, down to one that hardly matters."""
        rows = self._whole.moments.nobs
        width = len(self._columns)
        if self._l1_ratio:
            largest = self._penalised(self._whole).largest_alpha() or 1.0
            fall = 1e-4 if rows > width else 1e-3
        else:
            largest = 1e3 * max(width / rows, 1)
            fall = min(1e-7, 1e-5 / rows)
        return np.asarray(largest * fall ** np.linspace(0, 1, count))

    def list_candidates(self) -> None:
        model = self._model
        self._path = self._penalised(self._whole).path(self._positive)
        terms = np.repeat(self._every_term, model.widths)
        is_used = self._path.slopes[:, 0, self._columns] != 0
        self.candidates = [
            Candidate(model, np.unique(terms[flags]).tolist(), -alpha, alpha)
            for flags, alpha in zip(is_used, self._positive.tolist(), strict=True)
        ]
        if not self._alphas.all():
            self.candidates.append(Candidate(model, self._every_term, 0.0, 0.0))

    def fit_each(self, training: Summary) -> Iterator[Slopes]:
        penalised = self._penalised(training)
        problem = penalised.unit.problem
        slopes = penalised.path(self._positive).slopes[:, 0]
        self._model.average_unseen(problem, slopes)
        yield Slopes(problem.scaling, slopes)
        if not self._alphas.all():
            yield _least_squares(self._model, training, [self._every_term])

    def solve(self, place: int) -> tuple[Solution, Schema]:
        if not (alpha := self.candidates[place].alpha):
            return super().solve(place)
        warn_if_inexact(self._path.tolerance)
        summary = self._whole
        if not np.array_equal(self._columns, np.arange(1, summary.moments.terms)):
            summary = triangle_on(summary, self._columns)
        slopes = self._path.slopes[place][:, np.append(0, self._columns)]
        problem = problem_of(summary, self._model.schema.intercept)
        solution = penalised_solution(summary, problem, slopes, self._l1_ratio)
        penalty = Penalty(alpha=alpha, l1_ratio=self._l1_ratio, is_standardised=True)
        schema = self._model.schema_of(self._every_term, "every level")
        return solution, schema._replace(penalty=penalty)


def search_for(options: SearchOptions, models: list[ModelTerms], whole: Summary) -> Search:
    for model in models:
        columns = len(model.columns(range(len(model))))
        require_terms(checked_model(model.schema.intercept), 1 + columns)
    if options.name is None:
        return _AsGiven(models, whole)
    if not columns:
        raise ValueError(f"search={options.name!r} has nothing to choose from: X has no columns")
    if options.name in _PENALISED:
        return _OfAlphas(models, whole, options)
    return _OfTerms(models, whole, options.name)
