"""From a table as users hold it, with text and categories, to columns of numbers.

A *formula* lists terms, each a product of *variables*: columns, or expressions in columns. An
*encoding* adds what the fitted rows showed, the *levels* of each categorical variable, and so knows
every column of X. No dummy is ever stored.
"""
