"""Pictures of a fit. They need matplotlib, which the `plot` extra installs."""

from fastols.plot._coefficients import coefficients
from fastols.plot._rows import diagnostics, fit
from fastols.plot._validation import validation

__all__ = ["coefficients", "diagnostics", "fit", "validation"]
