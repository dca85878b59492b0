"""A panel of firms in states, and naive references that never import fastols."""

import numpy as np
import pandas as pd


def panel(states=9, seed=0, years=6):
    """Unbalanced, with unequal states, and shocks to each state and each year."""
    rng = np.random.default_rng(seed)
    state_of_firm = np.repeat(np.arange(states), rng.integers(2, 9, states))
    firm, year = np.indices((len(state_of_firm), years)).reshape(2, -1)
    state = state_of_firm[firm]
    x, z, noise, other = rng.normal(size=(4, len(firm)))
    x += rng.normal(size=states)[state] + rng.normal(size=years)[year]
    treated = ((state % 3 == 0) & (year >= years // 2)).astype(float)
    shocks = rng.normal(size=(states, years))[state, year]
    frame = pd.DataFrame(
        {
            "y": 1 + x - 0.5 * z + 0.3 * treated + shocks + noise * (1 + abs(z)),
            "y2": 1e3 * (other + z),
            "x": x,
            "z": 100 * z + 2000,
            "treated": treated,
            "state": [f"s{k:03}" for k in state],
            "firm": firm,
            "year": 2000 + year,
            "kind": rng.choice(list("abc"), len(firm)),
            "w": rng.uniform(0.2, 3, len(firm)),
            "n": rng.integers(1, 4, len(firm)),
        }
    )
    is_kept = (rng.random(len(frame)) < 0.85) | (year < 2)
    return frame[is_kept].sample(frac=1, random_state=seed).reset_index(drop=True)


def batches(frame, count=4):
    return [frame[k * len(frame) // count : (k + 1) * len(frame) // count] for k in range(count)]


def design(frame, columns, factors=()):
    """An intercept, the columns, and dummies for all but each factor's first level."""
    dummies = [pd.get_dummies(frame[name], drop_first=True, dtype=float) for name in factors]
    return np.column_stack([np.ones(len(frame)), frame[list(columns)], *dummies])


def jackknife(A, y, clusters, weights=None):
    roots = np.sqrt(np.ones(len(y)) if weights is None else np.asarray(weights))
    A = A * roots[:, None]
    y = np.asarray(y) * roots
    clusters = np.asarray(clusters)
    whole = np.linalg.lstsq(A, y)[0]
    keys = np.unique(clusters)
    moves = np.array([np.linalg.lstsq(A[clusters != g], y[clusters != g])[0] for g in keys]) - whole
    return (len(keys) - 1) / len(keys) * moves.T @ moves


def bootstrap_pvalue(A, y, clusters, row, value, draws, seed, weights=None):
    """The restricted wild cluster bootstrap, refitting the rows for each draw."""
    roots = np.sqrt(np.ones(len(y)) if weights is None else np.asarray(weights))
    A = A * roots[:, None]
    y = np.asarray(y) * roots
    keys, codes = np.unique(clusters, return_inverse=True)
    solver = np.linalg.pinv(A)
    shares = np.pad(row, (0, A.shape[1] - len(row))) @ solver

    def t(target):
        residuals = target - A @ (solver @ target)
        return (shares @ target - value) / np.linalg.norm(np.bincount(codes, shares * residuals))

    restricted = A @ (solver @ y) - shares * (shares @ y - value) / (shares @ shares)
    webb = [-(1.5**0.5), -1, -(0.5**0.5), 0.5**0.5, 1, 1.5**0.5]
    points = np.array(webb if len(keys) < 12 else [-1, 1])
    drawn = points[np.random.default_rng(seed).integers(len(points), size=(draws, len(keys)))]
    others = [t(restricted + each[codes] * (y - restricted)) for each in drawn]
    return np.mean(np.abs(others) >= abs(t(y)) * (1 - 1e-10))


def hac(A, y, times, lags, units=None, weights=None):
    """Bartlett's weights on every pair of rows, by their distance among the distinct times."""
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    roots = np.sqrt(weights)
    solver = np.linalg.pinv(A * roots[:, None]) * roots
    pulls = solver * (np.asarray(y) - A @ (solver @ np.asarray(y)))
    steps = np.unique(times, return_inverse=True)[1]
    kernel = (1 - np.abs(steps[:, None] - steps) / (lags + 1)).clip(0)
    if units is not None:
        kernel *= np.equal.outer(np.asarray(units), np.asarray(units))
    return pulls @ kernel @ pulls.T
