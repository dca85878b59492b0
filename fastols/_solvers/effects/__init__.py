"""Absorbing effects: fitting the within columns gives the slopes of the regression on all dummies.

`absorbing.py` has the steps from top to bottom.
"""
