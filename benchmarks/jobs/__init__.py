"""Whole jobs, each from a Parquet file to its result, written once for each library.

A script is named after its job and its library. It reads `rows.parquet`, prints its result, and
sets `answer` to numbers that the other scripts of its job must match.
"""
