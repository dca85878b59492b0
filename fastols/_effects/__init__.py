"""Absorbed fixed effects: the slopes of the regression on all dummies, without forming them.

The fit is of the *within* columns, which are the features and targets less their effects.
`absorbing.py` has the steps from top to bottom. The levels of all the factors are numbered in one
range. The *main* factor, which has the most, comes last. It is eliminated exactly, and conjugate
gradients solve for the *other* levels.
"""
