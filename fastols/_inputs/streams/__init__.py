"""Rows that arrive in batches, from an iterator or from Dask."""
