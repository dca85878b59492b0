"""The rows that a case stands for. It never imports fastols."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse

from tests.differential.categories import CATEGORIES, dummies_of
from tests.differential.data import FEATURES, RESPONSES, WEIGHTS
from tests.differential.effects import EFFECTS, regressions
from tests.differential.sizes import SIZES
from tests.effects.dummies import counted_degrees

LAGS = 3
CONSTANTS = (2, -5)


@dataclass
class Rows:
    X: np.ndarray | scipy.sparse.csr_array
    Y: np.ndarray  # (rows, targets)
    weights: np.ndarray | None
    clusters: np.ndarray  # (rows, 2)
    factors: dict = field(default_factory=dict)  # the columns of any categorical terms, by name
    absorbed: np.ndarray | None = None  # (rows, factors)

    def __len__(self):
        return len(self.Y)

    def __getitem__(self, picks):
        weights = None if self.weights is None else self.weights[picks]
        factors = {name: column[picks] for name, column in self.factors.items()}
        absorbed = None if self.absorbed is None else self.absorbed[picks]
        return Rows(self.X[picks], self.Y[picks], weights, self.clusters[picks], factors, absorbed)

    @property
    def y(self):
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y

    def are_fitted(self):
        """Flags those that have no NaN, and a positive weight."""
        sums = self.X.sum(axis=1, dtype=float) + self.Y.sum(axis=1) + sum(self.factors.values())
        return ~np.isnan(sums) & (True if self.weights is None else self.weights > 0)


@dataclass
class Problem:
    small: Rows  # the rows that count, once each; the last of them is also the last of `rows`
    copies: int
    blocks: int
    rows: Rows  # what an entry point is given
    raw: Rows  # `small` before the dummies of its factors joined X
    # If `small` has within columns: what the effects take, and their share in each row's leverage.
    absorbed_degrees: int = 0
    absorbed_leverage: np.ndarray | int = 0

    @property
    def nobs(self):
        return len(self.small) * self.copies * self.blocks

    def probes(self):
        """Rows to predict: the small problem's, in the columns of the last block."""
        X = self.small.X
        return np.pad(X, [(0, 0), ((self.blocks - 1) * X.shape[1], 0)])


def within(problem):
    """With the effects taken out of the small problem's columns, which become fractions."""
    rows = problem.small
    fits = regressions(rows.absorbed, rows.weights, [*rows.X.T, *rows.Y.T])
    X, Y = np.hsplit(np.column_stack([fit.residuals for fit in fits]), [rows.X.shape[1]])
    return replace(
        problem,
        small=replace(rows, X=X, Y=Y),
        absorbed_degrees=counted_degrees(rows.absorbed.T),
        absorbed_leverage=fits[0].leverage,
    )


def generator(case, purpose):
    """One for each purpose, so that changing one choice of a case leaves the rest as it is."""
    return np.random.default_rng([case.seed, zlib.crc32(purpose.encode())])


def _factors(case, count, weights):
    """Every level has a row that counts, so that all rows can be predicted."""
    if not (kind := CATEGORIES[case.categories]):
        return {}
    picks = np.arange(count) * (1 if weights is None else weights > 0)
    drawn = kind.draw(generator(case, "categories"), count)
    return {name: column[picks].astype(float) for name, column in drawn.items()}


def _absorbed(case, count, weights):
    """The rows that count have the levels as they were drawn. The others have any."""
    if not (kind := EFFECTS[case.effects]):
        return None
    counts = np.ones(count, bool) if weights is None else weights > 0
    return kind.draw(generator(case, "effects"), counts.sum())[counts.cumsum() - 1].astype(float)


def _with_dummies(case, X, factors):
    if not factors:
        return X
    spans_constant = case.intercept or case.effects != "none"
    terms = CATEGORIES[case.categories].terms
    dummies = dummies_of(factors, terms, spans_constant, has_every_level=case.ridge != "none")
    return np.hstack([X, dummies.astype(X.dtype)])


def _small_rows(case):
    rng = generator(case, "features")
    kind = FEATURES[case.features]
    width = int(rng.integers(1, 6))
    count = max(width, 2) if SIZES[case.size].wide else int(rng.integers(*kind.rows))
    count += 12 * (case.categories != "none") + 12 * (case.effects != "none")
    X = kind.draw(rng, count, width)
    weights = WEIGHTS[case.weights](generator(case, "weights"), len(X))
    factors = _factors(case, len(X), weights)
    encoded = _with_dummies(case, X, factors)
    rng = generator(case, "response")
    Y = np.column_stack([RESPONSES[case.response](rng, encoded) for _ in range(case.targets)])
    for constant in CONSTANTS[: case.constants]:
        X = np.insert(X, generator(case, "constants").integers(X.shape[1] + 1), constant, axis=1)
    places = np.arange(len(X))
    clusters = np.column_stack([places % 5, places // 3])
    return Rows(X, Y, weights, clusters, factors, _absorbed(case, len(X), weights))


def _with_missing(rows, rng):
    """With a spoilt copy of a row for each place that can hold a NaN."""
    places = ["Y", *["weights"] * (rows.weights is not None), *rows.factors]
    places += ["absorbed"] * (rows.absorbed is not None)
    if rows.X.dtype.kind == "f":
        places += rng.permutation(rows.X.shape[1])[:3].tolist()
    before = np.sort(rng.integers(1, len(rows), len(places)))
    spoilt = before + np.arange(len(places))
    rows = rows[np.insert(np.arange(len(rows)), before, before)]
    if rows.weights is not None:
        rows.weights[spoilt] *= 64  # so that any trace of them shows
    for row, place in zip(spoilt, places, strict=True):
        if place == "Y":
            rows.Y[row] = np.nan  # a gap in one target alone would be refused
        elif place == "weights":
            rows.weights[row] = np.nan
        elif place == "absorbed":
            rows.absorbed[row, -1] = np.nan
        elif place in rows.factors:
            rows.factors[place][row] = np.nan
        else:
            rows.X[row, place] = rows.Y[row, -1] = np.nan
    return rows


def _with_singletons(rows):
    """After two copies of the last. With two factors, one is alone only once the other has gone."""
    rows = rows[np.r_[-1, -1, : len(rows)]]
    rows.absorbed[:2, 0] = -1
    rows.absorbed[0, -1] = -2
    return rows


def build(case):
    rows = _small_rows(case)
    raw = rows if rows.weights is None else rows[rows.weights > 0]
    small = replace(raw, X=_with_dummies(case, raw.X, raw.factors))
    if case.missing == "drop":
        rows = _with_missing(rows, generator(case, "missing"))
    size = SIZES[case.size]
    copies = size.copies(len(rows), small.X.shape[1], case.targets)
    blocks = size.block_count(rows.X.shape[1])
    stack = rows[np.tile(np.arange(len(rows)), copies)]
    whole = stack[np.tile(np.arange(len(stack)), blocks)]
    if blocks > 1:
        block = scipy.sparse.csr_array(stack.X)
        whole.X = scipy.sparse.block_diag([block] * blocks, "csr", dtype=stack.X.dtype)
    if (kind := EFFECTS[case.effects]) and kind.has_singletons:
        whole = _with_singletons(whole)
    return Problem(small, copies, blocks, whole, raw)
