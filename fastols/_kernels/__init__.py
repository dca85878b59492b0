"""Compiled code, and the only importer of Numba: arrays in, arrays and status codes out."""
