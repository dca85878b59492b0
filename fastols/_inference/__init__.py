"""Covariances, tests, intervals and influence, from a solution and never from a `Fit`."""
