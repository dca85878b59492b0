"""Benchmarks of fastols, through its public API alone."""
