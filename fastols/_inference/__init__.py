"""Tests, intervals and influence. They are given a `Covariance`, and never a `Fit`."""
