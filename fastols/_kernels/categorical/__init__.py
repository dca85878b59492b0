"""Passes over dummies that follow each row's levels: sums by level, and by pair of levels.

The numeric columns are read in blocks, from a `side` table that has no dummies.
"""
