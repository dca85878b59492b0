"""A sparse X, with passes whose work follows its stored entries.

Their `side` is a table of only the weights and targets. A scaling is that of all the columns.
"""
