"""The held-out errors of a cross-validation's candidates."""

from typing import Any

import numpy as np

from fastols._results.cross_validation import CrossValidation
from fastols._wording import printable, shortened
from fastols.plot._canvas import AS_TYPED, LINE, POINTS, axes_or_new, name_axes


def validation(cv: CrossValidation, *, ax: Any = None) -> Any:
    """Draw each candidate's held-out error and its standard error, and mark the two picks.

    Simpler candidates are on the left. Given formulas get a line each.

    Parameters
    ----------
    cv : the result of `cross_validate`
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(cv, CrossValidation):
        raise TypeError(f"expected the result of cross_validate, not {type(cv).__name__}")
    ax = axes_or_new(ax)
    mse, stderr, *_ = cv._scores
    error = f"held-out mean squared error of {printable(cv._schema.targets(1)[0])}"
    if cv._name is None:
        x = mse
        y = np.arange(len(cv))
        ax.errorbar(x, y, xerr=stderr, fmt="o", color=POINTS, capsize=3)
        ax.set_yticks(y, [shortened(each.text, 40) for each in cv._candidates], **AS_TYPED)
        ax.set_ylim(len(cv) - 0.5, -0.5)
        name_axes(ax, error, "")
    else:
        has_alphas = not np.isnan(cv._alphas).any()
        x = cv._alphas if has_alphas else cv._term_counts
        y = mse
        ax.fill_between(x, mse - stderr, mse + stderr, color=POINTS, alpha=0.2, linewidth=0)
        ax.plot(x, y, ".-", color=POINTS)
        name_axes(ax, "alpha" if has_alphas else "terms", error)
        _scale_candidates(ax, x, mse, has_alphas)
    for place, label, marker in (
        (cv.best_index, "best", "o"),
        (cv.simplest_index, "simplest within one standard error", "s"),
    ):
        size = 90 if marker == "o" else 170
        style = {"facecolors": "none", "edgecolors": LINE, "linewidths": 1.5, "zorder": 3}
        ax.scatter(x[place], y[place], size, marker=marker, label=label, **style)
    ax.legend(fontsize="small")
    return ax


def _scale_candidates(ax: Any, x: np.ndarray, mse: np.ndarray, are_alphas: bool) -> None:
    if not are_alphas:
        ax.locator_params(axis="x", integer=True)
    elif x.all():
        ax.set_xscale("log")
    elif x.any():
        ax.set_xscale("symlog", linthresh=x[x > 0].min())
    ax.xaxis.set_inverted(are_alphas)
    if 0 < 30 * mse.min() < mse.max():  # or else the region of the best would look flat
        ax.set_yscale("log")
