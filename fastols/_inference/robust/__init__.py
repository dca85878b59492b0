"""Robust covariances, which take a second pass over the rows. `route.py` chooses how."""
