"""How kernels are compiled, cached, linked and shared between threads. There is no statistics here.

A *kernel* is a function that Numba compiles. `decorators.py` is the place to start.
"""
