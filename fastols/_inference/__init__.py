"""Covariances, tests, intervals and influence, from a `Regression` and never from a `Fit`.

A new covariance is named in `cov_types.py`, with its corrections. If it adds up the scores in a new
way, that pass goes in `_designs/inference/scores.py`. Everything else needs only its meat.
"""
