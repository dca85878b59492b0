"""Absorbed effects: the graph of the levels, the sums by level, and the solver's inner loops.

The levels of all the factors are numbered in one range. The *main* factor, which has the most,
comes last. It is eliminated exactly, and the solver works on the *other* levels.
"""
