"""A sparse X, with passes whose work follows its stored entries.

A pass's `side` is a table of only the weights and targets. Its `scaling` covers all the columns.
"""
