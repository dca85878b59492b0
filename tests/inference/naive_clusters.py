"""Multiway clusters in NumPy, for well-conditioned data. It never imports fastols.

A `design` has all the terms, the column of ones too.
"""

from itertools import combinations

import numpy as np


def multiway(design, y, keys, weights):
    """The covariance by inclusion and exclusion, with a column of `keys` for each way."""
    n, terms = design.shape
    shares = np.linalg.solve((design.T * weights) @ design, design.T * weights)
    pulls = (shares * (y - design @ (shares @ y))).T
    total = np.zeros((terms, terms))
    for size in range(1, keys.shape[1] + 1):
        for ways in combinations(range(keys.shape[1]), size):
            clusters, codes = np.unique(keys[:, ways], axis=0, return_inverse=True)
            sums = np.zeros((len(clusters), terms))
            np.add.at(sums, codes.ravel(), pulls)
            total -= (-1) ** size * sums.T @ sums * len(sums) / (len(sums) - 1)
    return total * (n - 1) / (n - terms)


def repaired(cov, design, weights):
    """With the negative eigenvalues set to 0, on the centred and scaled terms."""
    means = np.average(design, axis=0, weights=weights)
    (constant,) = np.nonzero((design == design[0]).all(axis=0))
    centred = design - means if len(constant) else design
    to_scaled = np.diag(np.sqrt(np.average(centred**2, axis=0, weights=weights)))
    to_scaled[constant] = means
    values, vectors = np.linalg.eigh(to_scaled @ cov @ to_scaled.T)
    lacking = np.linalg.solve(to_scaled, vectors * np.sqrt(-values.clip(max=0)))
    return cov + lacking @ lacking.T
