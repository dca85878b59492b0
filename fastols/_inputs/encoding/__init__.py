"""From a frame with text and categories to columns of numbers.

An *encoding* is a formula together with the *levels* that each categorical variable had in the
fitted rows, and so knows every column of X. No dummy is ever stored.
"""
