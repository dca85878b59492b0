"""Dense linear algebra on blocks. It avoids BLAS, whose rounding depends on the thread count."""
