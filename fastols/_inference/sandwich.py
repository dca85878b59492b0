"""The sandwich in float64, with an estimate of its own error."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastols._inference.bread import Bread
from fastols._inference.combinations import Read
from fastols._inference.coordinates import product
from fastols._inference.recipe import Recipe
from fastols._inference.residuals import ExactResiduals
from fastols._inference.scores import KnownResiduals, Scores, scores_of
from fastols._inputs.keys import Keys
from fastols._inputs.table import Table
from fastols._kernels.rounding import flag_doubts, sandwich_diagonal
from fastols._kernels.scores import ScoreModel

_MOST_INFLATION = 100  # a meat in the terms' own coordinates loses the square of this


@dataclass
class Sandwich:
    """Arrays have a first axis over the targets."""

    meat: np.ndarray
    whitened: bool  # whether the meat is in the effects' coordinates, or else in the terms'
    variances: np.ndarray  # of the estimates
    magnitudes: np.ndarray  # of what was added up for each variance
    noises: np.ndarray  # the size of the largest residuals that weigh in the meat
    groups: tuple[int, ...] = ()
    high_count: int = 0  # of the rows that were left out for their leverage
    odds: float = 0.0  # the other rows' sum of (h / (1 - h))²

    def doubts(self, bread: Bread, exact_residuals: bool) -> np.ndarray:
        """Flags the terms whose standard error may lack its eighth digit, for any target."""
        s = bread.solution
        inflation = 0 if exact_residuals else 1 + self.odds**0.5
        doubts = flag_doubts(
            self.variances,
            self.magnitudes,
            np.maximum(self.noises, np.sqrt(s.rss / s.nobs)),
            inflation * bread.residual_rounding,
            bread.from_scores,
            bread.unit_errors,
            bread.sizes,
            bread.is_stable,
        )
        return np.asarray(doubts)


def _plain_scores(
    units: np.ndarray, model: ScoreModel, recipe: Recipe, table: Table, keys: list[Keys]
) -> Scores:
    return scores_of(table, keys, units, model, recipe)


def _exact_scores(
    exact: ExactResiduals,
    units: np.ndarray,
    model: ScoreModel,
    recipe: Recipe,
    table: Table,
    keys: list[Keys],
) -> Scores:
    residuals = exact.of_table(table)
    batch = KnownResiduals.beside(
        table.X, units, residuals.inflated(model.power), residuals.weights
    )
    return batch.scores(keys, model.transform, recipe)


def dense_sandwich(
    read: Read, bread: Bread, recipe: Recipe, exact: ExactResiduals | None
) -> Sandwich:
    """One pass over the rows, with `exact` residuals or else those of the solution."""
    s = bread.solution
    whitened = bool(recipe.power) or bread.most_inflation > _MOST_INFLATION
    transform = bread.whitening if whitened else np.empty((0, bread.terms))
    model = ScoreModel(np.array(s.slopes), transform, recipe.power, bread.least_slack)
    measure = _plain_scores if exact is None else partial(_exact_scores, exact)
    scores = read(partial(measure, s.units, model, recipe), Scores.merged)
    meat = scores.meat(recipe.correction(s.nobs, s.rank))
    outer = bread.from_effects if whitened else bread.from_scores
    halves = product(meat.matrix.reshape(-1, outer.shape[1]), outer.T)
    variances, magnitudes = sandwich_diagonal(outer, halves.copy(), meat.magnitudes.copy())
    noises = np.sqrt(meat.magnitudes.max(axis=1)) if whitened else np.zeros(len(variances))
    tallies = meat.groups, scores.high_count, scores.odds
    return Sandwich(meat.matrix, whitened, variances, magnitudes, noises, *tallies)
