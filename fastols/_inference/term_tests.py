"""The Type II test of a formula's term, which no choice of base levels changes.

It asks whether the term adds anything to the terms that do not contain it. So in `a * b`, `a` is
tested beside `b`, and `a:b` only helps to estimate the noise. As in statsmodels, that is the Wald
test of the term's estimates, less what those of the containing terms predict of them.
"""

from itertools import product as all_choices

import numpy as np

from fastols._covariance.conditioning import SINGULAR
from fastols._covariance.covariance import Covariance
from fastols._covariance.matrix_products import product
from fastols._formula.interactions import lacking_base
from fastols._formula.terms import INTERCEPT, Term, Variable, parts_of
from fastols._inference.hypotheses import linear_test
from fastols._inference.restrictions import Restrictions, estimate_scales
from fastols._inference.wald import FTest
from fastols._inputs.encoding.encodings import Encoding, FeatureColumn

_NEGLIGIBLE = 1e-9  # among numbers of size 1, anything smaller is a rounded 0

_Contrasts = frozenset[Variable]  # the variables of one set of contrasts, as in `parts_of`


def _parts_spanned(encoding: Encoding, terms: list[Term]) -> set[_Contrasts]:
    categorical = encoding.splitting
    splitting = categorical - lacking_base(categorical, encoding.formula.coding)
    return {frozenset(part) for term in terms for part in parts_of(term, splitting)}


def _against_first_levels(
    encoding: Encoding, column: FeatureColumn
) -> tuple[_Contrasts, list[tuple[tuple, int]]]:
    """The part that a column stands for, and the signed levels that make up its contrast.

    A variable that has a column for each level is restated as its first level and the differences
    from that.
    """
    part = set(column.interaction.variables)
    choices = []
    for variable, key in zip(column.interaction.variables, column.levels, strict=True):
        has_every_level = variable in encoding.splitting - column.interaction.omit_base
        first = next(iter(encoding.labels_of(variable))) if has_every_level else None
        if has_every_level and key == first:
            part.remove(variable)
        choices.append([(key, 1), (first, -1)] if has_every_level and key != first else [(key, 1)])
    signed = (zip(*choice, strict=True) for choice in all_choices(*choices))
    return frozenset(part), [(levels, int(np.prod(signs))) for levels, signs in signed]


def _contrasts(encoding: Encoding, parts: set[_Contrasts]) -> np.ndarray:
    """(contrasts, terms): the combinations of the estimates that are 0 without these parts."""
    places = {column[:2]: j for j, column in enumerate(encoding.columns, 1)}
    rows = []
    for column in encoding.columns:
        part, signed = _against_first_levels(encoding, column)
        if part in parts:
            rows.append(np.zeros(1 + len(places)))
            for levels, sign in signed:
                rows[-1][places[column.interaction, levels]] = sign
    return np.reshape(rows, (-1, 1 + len(places)))


def _unaffected(changes: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span all the vectors at right angles to the rows of `changes`."""
    _, sizes, directions = np.linalg.svd(changes)
    rows = directions[np.count_nonzero(sizes > _NEGLIGIBLE) :]
    return np.asarray(np.where(np.abs(rows) > _NEGLIGIBLE, rows, 0.0))


def _combined(shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`shares @ rows`, with an exact 0 wherever the parts cancel."""
    sums = shares @ rows
    return np.where(np.abs(sums) > _NEGLIGIBLE * (np.abs(shares) @ np.abs(rows)), sums, 0.0)


def estimable_among(
    covariance: Covariance, own: np.ndarray, containing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of `own`, and of `containing`, that dependent columns leave estimable."""
    sizes = covariance.bread.rounding.sizes[: own.shape[1]]
    sizes = np.where(sizes > 0, sizes, 1.0)
    both = np.vstack([own, containing])
    both /= np.linalg.norm(both / sizes, axis=1, keepdims=True)
    links = covariance.regression.solution.null
    changes = product(links, both.T) / np.linalg.norm(links[:, 1:] * sizes[1:], axis=1)[:, None]
    of_containing = np.pad(_unaffected(changes[:, len(own) :]), ((0, 0), (len(own), 0)))
    of_own = _unaffected(np.vstack([changes, of_containing]))
    return _combined(of_own, both), _combined(of_containing, both)


def _adjusted(
    covariance: Covariance, own: np.ndarray, containing: np.ndarray, t: int
) -> np.ndarray:
    """`own` less its regression on `containing`, under the covariance of target t."""
    whitening = covariance.bread.whitening
    directions, triangle = np.linalg.qr(product(whitening, containing.T))
    weighted = directions.T if covariance.robust is None else directions.T @ covariance.meat[t]
    inverse = np.linalg.pinv(np.nan_to_num(weighted @ directions), SINGULAR, hermitian=True)
    slopes = np.linalg.solve(triangle, inverse @ np.nan_to_num(weighted) @ whitening @ own.T)
    return np.asarray(own - slopes.T @ containing)


def term_test(covariance: Covariance, encoding: Encoding, term: Term) -> FTest | None:
    """The term's Type II F test; None if the term adds nothing that could be estimated."""
    formula = encoding.formula
    above = [other for other in formula.terms if set(other) > set(term)]
    beside = [other for other in formula.terms if not set(other) >= set(term)]
    kept = _parts_spanned(encoding, beside + [INTERCEPT] * formula.intercept)
    own_parts = _parts_spanned(encoding, [term]) - kept
    solution = covariance.regression.solution
    scales = estimate_scales(solution)
    own = _contrasts(encoding, own_parts) * scales
    containing = _contrasts(encoding, _parts_spanned(encoding, above) - kept - own_parts) * scales
    if len(own) and len(solution.null):
        own, containing = estimable_among(covariance, own, containing)
    if not len(own) or covariance.regression.bread is None:
        return None
    targets = len(solution.rss)

    def tested(t: int) -> FTest:
        matrix = _adjusted(covariance, own, containing, t) if len(containing) else own
        zeros = np.zeros((len(matrix), targets))
        return linear_test(covariance, Restrictions(matrix / scales, zeros))

    if covariance.robust is None or not len(containing):  # all targets then have one hypothesis
        return tested(0)
    tests = list(map(tested, range(targets)))
    return tests[0]._replace(
        statistic=np.array([test.statistic[t] for t, test in enumerate(tests)]),
        pvalue=np.array([test.pvalue[t] for t, test in enumerate(tests)]),
    )
