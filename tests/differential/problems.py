"""The rows that a case stands for. It never imports fastols."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse

from tests.differential.categories import CATEGORIES, dummies_of
from tests.differential.data import FEATURES, RESPONSES, WEIGHTS
from tests.differential.sizes import SIZES

LAGS = 3
CONSTANTS = (2, -5)


@dataclass
class Rows:
    X: np.ndarray | scipy.sparse.csr_array
    Y: np.ndarray  # (rows, targets)
    weights: np.ndarray | None
    clusters: np.ndarray  # (rows, 2)
    factors: dict = field(default_factory=dict)  # the columns of any categorical terms, by name

    def __len__(self):
        return len(self.Y)

    def __getitem__(self, picks):
        weights = None if self.weights is None else self.weights[picks]
        factors = {name: column[picks] for name, column in self.factors.items()}
        return Rows(self.X[picks], self.Y[picks], weights, self.clusters[picks], factors)

    @property
    def y(self):
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y


@dataclass
class Problem:
    small: Rows  # the rows that count, once each; the last of them is also the last of `rows`
    copies: int
    blocks: int
    rows: Rows  # what an entry point is given
    raw: Rows  # `small` before the dummies of its factors joined X

    @property
    def nobs(self):
        return len(self.small) * self.copies * self.blocks

    def probes(self):
        """Rows to predict: the small problem's, in the columns of the last block."""
        X = self.small.X
        return np.pad(X, [(0, 0), ((self.blocks - 1) * X.shape[1], 0)])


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


def _with_dummies(case, X, factors):
    if not factors:
        return X
    dummies = dummies_of(factors, CATEGORIES[case.categories].terms, case.intercept)
    return np.hstack([X, dummies.astype(X.dtype)])


def _small_rows(case):
    rng = generator(case, "features")
    kind = FEATURES[case.features]
    width = int(rng.integers(1, 6))
    count = max(width, 2) if SIZES[case.size].wide else int(rng.integers(*kind.rows))
    X = kind.draw(rng, count if case.categories == "none" else count + 12, width)
    weights = WEIGHTS[case.weights](generator(case, "weights"), len(X))
    factors = _factors(case, len(X), weights)
    encoded = _with_dummies(case, X, factors)
    rng = generator(case, "response")
    Y = np.column_stack([RESPONSES[case.response](rng, encoded) for _ in range(case.targets)])
    for constant in CONSTANTS[: case.constants]:
        X = np.insert(X, generator(case, "constants").integers(X.shape[1] + 1), constant, axis=1)
    places = np.arange(len(X))
    return Rows(X, Y, weights, np.column_stack([places % 5, places // 3]), factors)


def _with_missing(rows, rng):
    """With a spoilt copy of a row for each place that can hold a NaN."""
    places = ["Y", *["weights"] * (rows.weights is not None), *rows.factors]
    if rows.X.dtype.kind == "f":
        places += rng.permutation(rows.X.shape[1])[:3].tolist()
    before = np.sort(rng.integers(1, len(rows), len(places)))
    spoilt = before + np.arange(len(places))
    rows = rows[np.insert(np.arange(len(rows)), before, before)]
    for row, place in zip(spoilt, places, strict=True):
        if place == "Y":
            rows.Y[row, -1] = np.nan
        elif place == "weights":
            rows.weights[row] = np.nan
        elif place in rows.factors:
            rows.factors[place][row] = np.nan
        else:
            rows.X[row, place] = np.nan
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
    return Problem(small, copies, blocks, whole, raw)
