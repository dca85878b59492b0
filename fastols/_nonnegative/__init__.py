"""Least squares with no negative coefficient. `nonnegative_fit.py` chooses the method."""
