"""Passes whose work follows the stored entries of a CSR matrix.

Their `side` is a table of only the weights and targets. A scaling is that of all the columns.
"""
