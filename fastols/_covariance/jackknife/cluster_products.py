"""Each cluster's cross-products of the terms, with themselves and with the residuals.

After this one pass, neither a fit without a cluster nor a draw of a bootstrap reads a row.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._by_key.dealing import dealt_grams
from fastols._by_key.key_triangles import are_long
from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._core.passes.running import LONGEST_CHUNK
from fastols._core.passes.sums import Sums, empty_sums, merge_sums
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.gram import Gram
from fastols._core.tables.arrays import read_only
from fastols._covariance.exact.combinations import Combinations, Refiner
from fastols._covariance.jackknife.product_kernels import add_cluster_products, packed_starts
from fastols._covariance.matrix_products import product, symmetric
from fastols._covariance.regression import Regression
from fastols._covariance.rounding import MOST_ROUNDING
from fastols._covariance.sandwich.plan import KnownResiduals
from fastols._covariance.sandwich.score_pass import ScoreModel, plain_score_model
from fastols._covariance.sandwich.scores import (
    ClusterScores,
    keys_of_clusters,
    merge_scores,
    prefetching_view,
)
from fastols._errors import require_memory
from fastols._inputs.keys.codes import sort_positions
from fastols._inputs.keys.keys import Keys
from fastols._solvers.copies import sorted_parts
from fastols._solvers.fitted_rows import FittedRows
from fastols._threads import get_num_threads, map_on_threads, raise_if_cancelled

_MOST_CONDITION = 1000  # past this, the terms are whitened, since products square it
_ROWS_BY_LEVEL = 2048  # in a cluster; fewer are quicker row by row than with a call for each
_ROWS_PER_COPY = 256  # for each cluster; with fewer, copies of the sums cost more than the rows


class Refittable(NamedTuple):
    """A regression whose rows stay as they are when a cluster is left out."""

    regression: Regression
    rows: FittedRows


class ResidualRows(NamedTuple):
    """Rows whose residuals, in float64, have their digits."""

    rows: FittedRows
    scaling: Scaling
    slopes: np.ndarray


def _with_residuals(residuals: Combinations, design: Design) -> Design:
    return KnownResiduals.beside(design.table.X, None, *residuals.of_batch(design)).design


def _residual_rows(regression: Regression, rows: FittedRows) -> ResidualRows:
    assert regression.bread is not None
    # Products with the targets grow with the rows, and those with the residuals with their root.
    errors = regression.bread.rounding.of_residuals * np.sqrt(regression.nobs)
    if (errors <= MOST_ROUNDING * np.sqrt(regression.solution.rss)).all():
        return ResidualRows(rows, regression.scaling, regression.slopes)
    refiner = Refiner(regression, rows)
    scaling = regression.scaling.copy()
    scaling.scales[0] = scaling.scales[regression.bread.terms :] = 1
    scaling.shifts[regression.bread.terms :] = 0
    exact = refiner.rows.transformed(partial(_with_residuals, refiner.residuals()))
    return ResidualRows(exact, scaling, np.zeros_like(regression.slopes))


def _add_by_owners(
    design: Design, out: Sums, scaling: Scaling, model: ScoreModel, codes: np.ndarray
) -> None:
    """Each thread reads every row, and adds those of its own range of clusters to the one `out`."""
    rows = prefetching_view(design.table)
    threads = get_num_threads()
    bounds = np.linspace(0, len(out.values), threads + 1).astype(int)

    def add(k: int) -> None:
        own = read_only(np.where((codes >= bounds[k]) & (codes < bounds[k + 1]), codes, -1))
        for start in range(0, rows.stop, LONGEST_CHUNK):
            some = rows.between(start, min(start + LONGEST_CHUNK, rows.stop))
            add_cluster_products(some, out, scaling, model, own)
            raise_if_cancelled()

    map_on_threads(add, range(threads), design.table.rows)


def _pack(gram: Gram, slopes: np.ndarray, packed: np.ndarray) -> None:
    targets, terms = slopes.shape
    matrix = gram.products.matrix
    of_terms = symmetric(matrix, terms)
    starts = packed_starts(terms, targets)[:-1]
    later, earlier = np.tril_indices(terms)
    packed[starts[later] + targets + earlier] = of_terms[later, earlier]
    of_residuals = matrix[terms : terms + targets, :terms] - product(slopes, of_terms)
    packed[starts + np.arange(targets)[:, None]] = of_residuals
    packed[-1] = gram.moments.weight


def _long_grams(
    design: Design, codes: np.ndarray, count: int, scaling: Scaling
) -> Iterable[Gram] | None:
    """Each cluster's Gram matrix, if clusters are so long that this beats adding row by row."""
    table = design.table
    if isinstance(design, CategoricalDesign) and table.rows >= _ROWS_BY_LEVEL * count:
        parts = sorted_parts(table, *sort_positions(codes, count))
        return (CategoricalDesign(part).gram(scaling) for part in parts)
    if design.reads_every_cell and are_long(table, count):
        return dealt_grams(design, codes, count, scaling)
    return None


def _of_batch(
    scaling: Scaling, model: ScoreModel, width: int, design: Design, keys: list[Keys]
) -> ClusterScores:
    (clusters,) = keys
    count = max(len(clusters.values), 1)
    remedy = 'Absorb categories of many levels, or use cov_type="cluster".'
    require_memory(2 * count * width, f"summarising {count:,} clusters", remedy)
    out = empty_sums(count, width)
    inputs = scaling, model, read_only(clusters.codes)
    least = _ROWS_PER_COPY * count
    grams = None if len(model.transform) else _long_grams(design, clusters.codes, count, scaling)
    if grams is not None:
        for gram, packed in zip(grams, out.values, strict=True):
            _pack(gram, model.slopes, packed)
    elif design.table.rows < least:
        _add_by_owners(design, out, *inputs)
    else:
        rows = prefetching_view(design.table)
        out = design.run(add_cluster_products, out, merge_sums, *inputs, rows=rows, least=least)
    has_rows = out.values[:, -1] > 0
    present = slice(None) if has_rows.all() else np.flatnonzero(has_rows)
    codes = np.arange(count)[present, None]
    return ClusterScores(keys_of_clusters(keys, codes), [out.values[present]])


class ClusterProducts(NamedTuple):
    """The products of the *summed columns*: the basis's terms, or their coordinates."""

    clusters: ClusterScores  # its one matrix of sums has the packed products
    # Where in a packed row they are: (columns + targets, columns), the columns' rows first.
    places: np.ndarray
    from_terms: np.ndarray  # (columns, terms): maps a row's terms to its summed columns
    whitening: np.ndarray  # (coordinates, columns), lower triangular
    condition: float  # of the summed columns
    source: ResidualRows

    @property
    def sums(self) -> np.ndarray:
        return np.asarray(self.clusters.sums[0])


def cluster_products(refittable: Refittable) -> ClusterProducts:
    regression, rows = refittable
    bread = regression.bread
    assert bread is not None
    source = _residual_rows(regression, rows)
    targets = len(source.slopes)
    condition = bread.rounding.condition
    is_whitened = condition > _MOST_CONDITION
    transform = bread.whitening if is_whitened else np.empty((0, bread.terms))
    starts = packed_starts(len(transform) or bread.terms, targets)
    model = plain_score_model(source.slopes, transform)
    measure = partial(_of_batch, source.scaling, model, int(starts[-1]))
    clusters = source.rows.read(measure, merge_scores)
    if clusters.size < 2:
        raise ValueError("clusters must have at least two different keys")

    columns = np.arange(bread.size) if is_whitened else bread.basis
    later = np.maximum.outer(columns, columns)
    earlier = np.minimum.outer(columns, columns)
    of_targets = starts[columns] + np.arange(targets)[:, None]
    places = np.vstack([starts[later] + targets + earlier, of_targets])
    if is_whitened:
        return ClusterProducts(clusters, places, transform, np.eye(bread.size), 1.0, source)
    picking = np.eye(bread.terms)[columns]
    whitening = bread.whitening[:, columns]
    return ClusterProducts(clusters, places, picking, whitening, condition, source)
