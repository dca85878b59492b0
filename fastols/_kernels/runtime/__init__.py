"""How kernels are compiled, cached, linked and shared between threads. No statistics here."""
