"""A piece of work, its data in each contestant's layout, and a way to do it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from benchmarks.compare.containers import FRAMES, as_columns, as_matrix, contain, frame_of
from benchmarks.data import formula, labels, points, regression, table, with_categories

METRICS = ("mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score")
RIGHT_DIGITS = 6
ALPHAS = np.logspace(-3, 3, 20)
TOLERANCES = 1e-5, 1e-7, 1e-9  # an iterative peer races with the loosest that gives a right answer
NEIGHBOR_GRID = [
    {"weights": ["uniform"], "n_neighbors": list(range(1, 11))},
    {"weights": ["distance"], "n_neighbors": list(range(1, 11)), "p": [1, 2, 3, 4, 5]},
]


@dataclass(frozen=True)
class Case:
    """What to compute, on what data.

    With `same_input`, every peer gets X in the case's `dtype` and `container`, and converts it on
    the clock. Otherwise those bind fastols alone, and each peer gets the input that suits it best.
    """

    task: str
    n: int
    p: int = 1
    kind: str = "independent"
    targets: int | None = None
    dtype: str = "float64"
    container: str = "C"  # or "F", "strided", "sparse", "dask", or one of FRAMES
    interface: str = "function"  # or "estimator", "descent"
    intercept: bool = True
    weighted: bool = False
    missing: bool = False
    ridge: float = 0.0
    solver: str = "auto"
    cov_type: str = "classical"
    metric: str = METRICS[0]
    size: int = 0  # how many groups, clusters, lags, window rows, batches, queries or instruments
    levels: tuple[int, ...] = ()  # of each categorical variable, beside the p numbers
    shuffled: bool = False  # a panel's rows
    duration: str = ""  # of a window by time
    half_life: float = 0.0  # in rows
    series: int = 1  # each with windows of its own
    same_input: bool = False
    seed: int = 0

    @property
    def stable(self):
        """Whether only solvers that never form X'X may race."""
        return self.solver in ("qr", "svd")

    @property
    def right_digits(self):
        """The correct digits that make an answer right. Peers compute in float32 when given it."""
        return 4 if self.dtype == "float32" else RIGHT_DIGITS

    def __str__(self):
        chosen = [f.name for f in fields(self)[3:-2] if getattr(self, f.name) != f.default]
        options = [f"{name}={getattr(self, name)}" for name in chosen]
        return " ".join([self.task, f"{self.n}x{self.p}", *options])


@dataclass(frozen=True)
class Way:
    """One way to do a case. Only `call` is timed; `read` turns its result into numbers."""

    label: str
    call: Callable[[], Any]
    read: Callable[[Any], Any] = np.asarray


def stack(intercept, coef):
    """The last target's parameters as one vector, the intercept first."""
    return np.append(np.ravel(intercept)[-1], np.atleast_2d(coef)[-1])


def estimates(model):
    """The parameters of a fitted scikit-learn model."""
    return stack(model.intercept_, model.coef_)


def _generate(case):
    if case.task == "simple":
        x, y = points(case.n, case.seed)
        X = x[:, None]
    else:
        X, y = regression(case.n, case.p, case.kind, case.targets, case.seed)
    if case.container == "sparse":
        X *= np.random.default_rng([case.seed, 1]).random(X.shape) < 0.05
    if np.dtype(case.dtype).kind == "i":
        return (20 * X).clip(-127, 127).astype(case.dtype), y
    X, y = X.astype(case.dtype, copy=False), y.astype(case.dtype, copy=False)
    if case.missing:
        X[3::17, -1] = np.nan
    return X, y


class Data:
    """A case's numbers. Methods that end in `_maker` give a function for a peer to call."""

    def __init__(self, case, arrays=None):
        self.case = case
        self.stored, self.y = arrays or _generate(case)
        self.names = [f"x{j}" for j in range(case.p)]
        self.target_names = [f"y{j}" for j in range(case.targets or 1)]
        self.weights = None
        if case.weighted:
            self.weights = self._rng(2).uniform(0.5, 2, case.n).astype(self.y.dtype)

    def _rng(self, purpose):
        return np.random.default_rng([self.case.seed, purpose])

    @cached_property
    def X(self):
        """The features as the peers take them: floats in C order."""
        return self.stored.astype(self.y.dtype, copy=False)

    @cached_property
    def given(self):
        """The features as fastols gets them."""
        return self.contained(self.stored)

    def maker(self, make):
        """`make` itself if peers convert their input on the clock; else one that is done now."""
        if self.case.same_input:
            return make
        made = make()
        return lambda: made

    def _matrix(self):
        return as_matrix(self.given, self.y.dtype) if self.case.same_input else self.X

    def _design(self):
        design = np.ones((self.case.n, self.case.p + self.case.intercept), self.y.dtype, order="F")
        design[:, int(self.case.intercept) :] = self._matrix()
        return design

    @cached_property
    def design(self):
        """The features after a column of ones if there is an intercept, in Fortran order."""
        return self._design()

    def design_maker(self):
        return self._design if self.case.same_input else lambda: self.design

    def from_design(self, params):
        """The parameters found for `design`, as `stack` gives them."""
        last = params.reshape(len(params), -1)[:, -1]
        return last if self.case.intercept else np.append(0, last)

    def matrix_makers(self, X=None):
        """A label and a maker for each layout of the features, or of `X`, that a peer may take."""
        if self.case.same_input:
            given = self.given if X is None else self.contained(X)
            return [("as given", partial(as_matrix, given, self.y.dtype))]
        X = self.X if X is None else X.astype(self.y.dtype, copy=False)
        orders = {"C order": "C", "Fortran order": "F"} if self.case.p > 1 else {"C order": "C"}
        return [
            (label, self.maker(partial(np.asarray, X, order=order)))
            for label, order in orders.items()
        ]

    @cached_property
    def frames(self):
        """The batches as frames, which hold the target too."""
        columns = self.columns(self.stored)
        return [
            frame_of(self.case.container, {name: values[rows] for name, values in columns.items()})
            for rows in self.batches
        ]

    def _split(self, frame):
        values = as_matrix(frame, self.y.dtype)
        return values[:, :-1], values[:, -1]

    def batch_makers(self):
        """For each layout: a label, and for each batch a maker of its X and y."""
        if self.case.same_input and self.case.container in FRAMES:
            yield "as given", [partial(self._split, frame) for frame in self.frames]
            return
        by_batch = [self.matrix_makers(self.stored[rows]) for rows in self.batches]
        for layout in zip(*by_batch, strict=True):
            pairs = zip(layout, (self.y[rows] for rows in self.batches), strict=True)
            yield layout[0][0], [lambda make=make, y=y: (make(), y) for (_, make), y in pairs]

    @cached_property
    def keys(self):
        """Unsorted labels of `size` groups, equal in size."""
        return self._rng(3).permutation(self.case.n) % self.case.size

    @cached_property
    def queries(self):
        shape = self.case.size, self.case.p
        return regression(*shape, self.case.kind, seed=self.case.seed + 1)[0].astype(self.X.dtype)

    @cached_property
    def guess(self):
        """Predictions of y, for the metrics."""
        return (self.y + self._rng(4).standard_normal(self.y.shape)).astype(self.y.dtype)

    @cached_property
    def batches(self):
        edges = np.linspace(0, self.case.n, self.case.size + 1).astype(int)
        return list(map(slice, edges[:-1], edges[1:]))

    @cached_property
    def checked(self):
        """The groups or output rows whose answers are checked."""
        return np.unique(np.linspace(0, self.case.size - 1, 8).astype(int))

    def pick(self, output):
        return np.asarray(output)[self.checked]

    def columns(self, X):
        """The features and the targets by name, each contiguous."""
        values = [*np.asfortranarray(X).T, *np.asfortranarray(self.y.reshape(len(X), -1)).T]
        return dict(zip(self.names + self.target_names, values, strict=True))

    @cached_property
    def other_columns(self):
        """What a peer's frame has beside the features: the targets, and any weights and keys."""
        columns = dict(
            zip(self.target_names, as_columns(self.y.reshape(len(self.y), -1)), strict=True)
        )
        if self.case.weighted:
            columns["weight"] = self.weights
        if self.case.task == "grouped" or self.case.series > 1:
            columns["key"] = self.keys
        return columns

    def frame_maker(self, library):
        """Of one frame with everything. If fastols gets that library's frame, it is ready."""

        def make():
            columns = as_columns(self.given if self.case.same_input else self.X)
            floats = (column.astype(self.y.dtype, copy=False) for column in columns)
            return frame_of(
                library, dict(zip(self.names, floats, strict=True)) | self.other_columns
            )

        if self.case.container != library:
            return self.maker(make)
        frame = make()
        return lambda: frame

    def contained(self, X):
        return contain(X, self.case.container, self.names)

    def complete(self, X):
        """X, y and the weights without the missing rows. Peers call this on the clock."""
        if not self.case.missing:
            return X, self.y, self.weights
        keep = ~np.isnan(X).any(axis=1)
        return X[keep], self.y[keep], None if self.weights is None else self.weights[keep]


class TableData(Data):
    """The numbers of a case that has categorical variables too."""

    def __init__(self, case):
        X, y, self.codes = with_categories(case.n, case.p, case.levels, case.seed)
        super().__init__(case, (X, y))
        self.formula = formula(X, self.codes)
        self.table = table(X, y, self.codes)

    @cached_property
    def terms(self):
        dummies = (
            f"{name}[T.{label}]"
            for name, codes in self.codes.items()
            for label in labels(name, codes)[1:]
        )
        return ["intercept", *self.names, *dummies]

    def one_hot(self):
        """The columns of `terms` as a CSR matrix."""
        from scipy import sparse

        blocks = [sparse.csr_array(self.design)]
        for codes, count in zip(self.codes.values(), self.case.levels, strict=True):
            blocks.append(sparse.eye_array(count, count - 1, k=-1, format="csr")[codes])
        return sparse.hstack(blocks, format="csr")
