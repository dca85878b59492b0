"""Least squares with no negative coefficient."""
