"""The sandwich of *recast* rows: the same model, in columns that float64 handles well.

The targets are replaced by rough residuals. If the terms are nearly dependent, the numeric ones are
replaced by sums of the terms that are at right angles to each other and to the rest. All of these
are computed in double-double, so they span just what the terms did. Dummies stay as they are.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from fastols._core.checks import checked_model
from fastols._core.design import Design
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import Table
from fastols._covariance.exact.combinations import Combinations, Refiner
from fastols._covariance.matrix_products import product
from fastols._covariance.regression import Regression
from fastols._covariance.rounding import MOST_ROUNDING, Variances
from fastols._covariance.sandwich.compressed_rows import compress
from fastols._covariance.sandwich.doubts import doubts_of
from fastols._covariance.sandwich.plan import MOST_INFLATION, Sandwich, SandwichPlan
from fastols._covariance.sandwich.sandwich import read_meat, sandwich_of_meat
from fastols._inputs.keys.keys import Keys
from fastols._solvers.accumulated import triangle_of
from fastols._solvers.merging import merged_triangles
from fastols._solvers.routes import design_of, solve_summary
from fastols._threads import serial_blas


def _parts_of(X: Source) -> list[tuple[slice, Source | Dummies]]:
    """Each part of X, after its terms."""
    parts = X.parts or [X]
    firsts = accumulate((part.width for part in parts), initial=1)
    return [(slice(j, j + part.width), part) for j, part in zip(firsts, parts, strict=False)]


def _flag_numeric(design: Design, keys: list[Keys]) -> np.ndarray:
    flags = np.zeros(design.table.terms, bool)
    for terms, part in _parts_of(design.table.X) if design.table.X else ():
        flags[terms] = isinstance(part, Source) and part.sparse is None
    return flags


def _orthogonal_sums(refiner: Refiner, is_replaced: np.ndarray) -> np.ndarray:
    """(terms, replaced terms): the sum that replaces each; 0 for one that depends on others."""
    is_solved = np.isin(np.flatnonzero(is_replaced), refiner.bread.basis)
    with serial_blas():
        directions, _ = np.linalg.qr(refiner.whitening[:, is_replaced][:, is_solved])
    sums = np.zeros((len(is_replaced), len(is_solved)))
    sums[:, is_solved] = product(refiner.whitening.T, directions)
    return sums


def _recast(sums: Combinations, is_replaced: np.ndarray, power: int, design: Design) -> Design:
    """The `sums` give the replaced terms, and then the targets."""
    table = design.table
    values, weights = sums.of_batch(design)
    features, targets = np.split(values, [np.count_nonzero(is_replaced)], axis=1)
    if table.drops:
        targets[weights == 0] = np.nan
    X = table.X
    if X and is_replaced.any():
        places = np.cumsum(is_replaced) - is_replaced
        parts = [
            from_array(features[:, places[terms.start] :][:, : part.width], "X")
            if is_replaced[terms].any()
            else part
            for terms, part in _parts_of(X)
        ]
        X = replace(side_by_side(parts, table.rows), missing=X.missing)
    recast = design_of(Table(X, from_array(targets, "y"), table.weights, table.drops))
    recast.level_leverage = design.level_leverage if power else None
    return recast


def _triangle(design: Design, keys: list[Keys]) -> Triangle:
    return triangle_of(design.table)


def _maps_from_slopes(
    refiner: Refiner, recast: Regression, is_replaced: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The maps from the recast level and slopes to the fit's estimates, and to its coordinates."""
    bread = refiner.bread
    solution = refiner.regression.solution
    terms = slice(bread.terms)
    # Column k: the multiples of the terms, as the refiner reads them, in recast term k.
    multiples = np.diag(1 / refiner.scaling.scales[terms])
    multiples[0] = refiner.scaling.shifts[terms] * multiples.diagonal()
    multiples[:, is_replaced] = sums
    multiples *= recast.scaling.scales[terms]
    multiples[:, 0] = np.arange(bread.terms) == 0

    # Large multiples of nearly dependent terms cancel in the intercept.
    exact = Combinations.of(refiner.scaling, multiples, np.zeros(bread.terms))
    shares = compress(refiner.intercept_shares[:, None].copy(), 1, np.arange(bread.terms))
    intercept = exact.of_rows(shares)[0]
    constants = np.append(0.0, recast.scaling.shifts[1 : bread.terms])
    multiples[0] += np.einsum("j,jk->k", refiner.undone[terms], multiples) - constants
    multiples = bread.onto_basis(multiples)
    to_estimates = bread.as_estimates(multiples)
    if solution.has_intercept:
        value = bread.constant_value if solution.constant_term else 1.0
        to_estimates[solution.constant_term] = (intercept - constants) / value
    return to_estimates, bread.as_coordinates(multiples)


def _restated(sandwich: Sandwich, to_coordinates: np.ndarray, factors: np.ndarray) -> Sandwich:
    """A sandwich in the fit's coordinates, with each target's variances times its factor."""
    meat = product(product(to_coordinates, sandwich.meat), to_coordinates.T)
    values, magnitudes, noises = sandwich.variances
    return sandwich._replace(
        meat=meat * factors[:, None, None],
        is_whitened=True,
        variances=Variances(values * factors[:, None], magnitudes * factors[:, None], noises),
        one_way=tuple(_restated(each, to_coordinates, factors) for each in sandwich.one_way),
    )


def _is_near_perfect(refiner: Refiner) -> bool:
    sigmas = np.sqrt(refiner.regression.residual_variance)
    return bool((10 * refiner.bread.rounding.of_residuals > MOST_ROUNDING * sigmas).any())


def recast_sandwich(refiner: Refiner, plan: SandwichPlan) -> Sandwich | None:
    """The fit's sandwich from its recast rows; None if that would not help, or is in doubt too."""
    fitted = refiner.regression
    is_replaced = np.zeros(plan.bread.terms, bool)
    if plan.bread.rounding.most_inflation > MOST_INFLATION:
        is_replaced = refiner.rows.read(_flag_numeric, np.logical_or)
    if not (is_replaced.any() or _is_near_perfect(refiner)):
        return None
    sums = _orthogonal_sums(refiner, is_replaced)
    vectors = np.hstack([np.pad(sums, ((0, len(plan.slopes)), (0, 0))), refiner.rough_residuals()])
    exact = Combinations.of(refiner.scaling, vectors, np.zeros(vectors.shape[1]))
    rows = refiner.rows.transformed(partial(_recast, exact, is_replaced, plan.power))
    model = checked_model(fitted.solution.has_intercept, adopts_constant=False)
    recast = Regression.of(solve_summary(rows.read(_triangle, merged_triangles), model))
    if recast.bread is None or recast.bread.size != plan.bread.size:
        return None

    plan = plan._replace(bread=recast.bread, scaling=recast.scaling, slopes=recast.slopes)
    to_estimates, to_coordinates = _maps_from_slopes(refiner, recast, is_replaced, sums)
    to_slopes = recast.bread.whitening.T if plan.is_whitened else recast.bread.matrix
    outer = product(to_estimates, to_slopes)
    meat = read_meat(rows, plan)
    both = sandwich_of_meat(meat, np.vstack([plan.outer, outer]), plan.is_whitened)
    if doubts_of(both, recast, plan, product(to_estimates, recast.bread.whitening.T)).any():
        return None
    sandwich = sandwich_of_meat(meat, outer, plan.is_whitened)
    factors = recast.solution.target_scales**-2.0
    return _restated(sandwich, product(to_coordinates, to_slopes), factors)
