"""Wrapping a solution as a `Fit`, with the warnings that it calls for."""

from fastols._errors import AccuracyWarning, RankWarning, warn
from fastols._inference.robust import Robust
from fastols._inputs.table import Setting
from fastols._kernels.blocks import SHIFT
from fastols._results.fit import Fit
from fastols._solvers.solution import Solution

PROMISED_ERROR = 1e-11
ONE_PASS_ERROR = 1e-6  # rows that are read once promise less, and warn only from here


def _describe_dependence(solution: Solution, setting: Setting) -> str:
    names, terms = setting.feature_names, solution.dependent
    listed = ", ".join(repr(names[j - 1]) if names else f"x{j - 1}" for j in terms[:20])
    more = f" and {len(terms) - 20:,} more" if len(terms) > 20 else ""
    width = solution.params.shape[1]
    count = width - (not setting.intercept)
    message = (
        f"X has dependent columns (rank {solution.rank:,} of {count:,} terms): {listed}{more}. "
        "The coefficients are those of minimum norm."
    )
    constant = (solution.units[SHIFT, :width] != 0) & ~solution.slopes.any(axis=0)
    if setting.intercept and constant[list(terms)].any():
        message += " A constant column gets 0; pass intercept=False to use it as the intercept."
    return message


def report(
    solution: Solution,
    setting: Setting,
    tolerance: float = PROMISED_ERROR,
    robust: Robust | None = None,
) -> Fit:
    if solution.dependent:
        warn(_describe_dependence(solution, setting), RankWarning)
    if solution.error > tolerance:
        warn(
            f"X is so ill-conditioned that the coefficients may be off by {solution.error:.0e} of "
            "the largest scaled one. Drop or combine nearly dependent columns, or add a ridge.",
            AccuracyWarning,
        )
    return Fit(solution, setting, robust)
