"""Fits by descent, which need only passes over the rows and no p x p factor.

`iterated_fit.py` is the place to start.
"""
