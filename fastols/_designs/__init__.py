"""A design is a table together with the quickest way to make each pass over it.

Solvers and inference ask a design for passes, and never know whether X is dense or sparse.
"""
