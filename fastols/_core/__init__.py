"""Plain least squares: from a table of numbers, through a summary of its rows, to a solution.

Nothing here imports a feature. `design.py` runs the passes, and `solving/solve.py` orders them.
"""
