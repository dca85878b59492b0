"""Residuals and leverage in double-double, for the few data on which float64 loses their digits."""
