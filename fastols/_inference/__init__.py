"""Tests, intervals and influence, from a `Covariance` and never a `Fit`: see `wald.py`."""
