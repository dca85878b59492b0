"""What all the pictures share."""

from typing import Any

from fastols._errors import require_extra
from fastols._results.fit import Fit

POINTS = "C0"
LINE = "C1"
AS_TYPED = {"parse_math": False, "usetex": False}  # so that a name stays text


def axes_or_new(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    return require_extra("matplotlib.pyplot", "plot").subplots(layout="constrained", **options)[1]


def name_axes(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def as_fit(result: Any) -> Fit:
    """The Fit itself, or an estimator's."""
    result = getattr(result, "result_", result)
    if not isinstance(result, Fit):
        raise TypeError(f"expected a Fit or a fitted linear estimator, not {type(result).__name__}")
    return result
