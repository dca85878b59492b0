"""Residuals, leverage and variances in double-double, for data that are too hard for float64."""
