"""An X that has dummies, with passes whose work does not grow with the number of levels.

The numeric columns are read in blocks, from a `side` table that has no dummies.
"""
