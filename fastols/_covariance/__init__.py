"""The covariance of the estimates: classical, or a robust sandwich from a second pass.

`cov_types.py` lists the kinds, and `robust_errors.py` has the steps from top to bottom.
"""
