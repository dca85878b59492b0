"""LANES overlapping windows at once, one in each lane of a vector.

One small fit is a chain of square roots and divisions that leaves the processor idle, so this runs
the textbook steps on all lanes together. It is only a shortcut, and decides nothing: a lane that is
not clearly well scaled, of full rank and accurate is marked unsound, for `solve_triangle` to fit.
"""
