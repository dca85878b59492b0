"""Absorbed effects: a fit of the within columns gives the slopes of the regression on all dummies.

`absorbing.py` has the steps from top to bottom. The levels of all the factors are numbered in one
range. The *main* factor, which has the most, comes last. It is eliminated exactly, and conjugate
gradients solve for the *other* levels.
"""
