"""What a summary says above and below its table."""

import sys
from typing import Any

import numpy as np

from fastols._wording import listed, p_value_text, printable, shortened

_FEW_CLUSTERS = 30
_FORMULA_SHOWN = 300  # letters


def _of_target(values: Any, t: int) -> float:
    return float(np.atleast_1d(values)[t])


def title(fit: Any, target: str) -> str:
    method = "two-stage least squares" if fit._instruments else "least squares"
    method = f"Weighted {method}" if fit._schema.weighted else method.capitalize()
    dropped = f" ({fit.n_dropped:,} dropped)" * bool(fit.n_dropped)
    return f"{method} of {printable(target)} on {fit.nobs:,} rows{dropped}"


def subtitles(fit: Any, full: bool) -> list[str]:
    lines = []
    encoding = fit._schema.encoding
    if encoding is not None and encoding.formula.text is not None:
        letters = sys.maxsize if full else _FORMULA_SHOWN
        lines.append(f"Formula: {shortened(encoding.formula.text, letters)}")
    return lines + [part.subtitle(full) for part in (fit._effects, fit._instruments) if part]


def describe_errors(fit: Any) -> str:
    robust = fit._robust
    return str(robust.cov_type.describe(robust.cluster_counts) if robust else fit.cov_type)


def _describe_quality(fit: Any, t: int) -> str:
    uncentred = "" if fit._is_centred else " (uncentred)"
    within = f", within {_of_target(fit.r2_within, t):.4f}" if fit._effects else ""
    return (
        f"R-squared{uncentred} {_of_target(fit.r2, t):.4f}, "
        f"adjusted {_of_target(fit.adj_r2, t):.4f}{within}; "
        f"sigma {_of_target(fit.sigma, t):.4g} on {fit.df_resid:,} degrees of freedom"
    )


def _why_no_f(fit: Any) -> str:
    slopes = fit.rank - fit._solution.is_centred
    if not slopes:
        return "there is no slope to test"
    if not fit.df_resid:
        return "no degree of freedom is left"
    if fit._robust and fit._robust.lost is not None:
        return "some terms have no standard error"
    if fit._robust and fit._robust.cluster_counts and slopes > fit.df_test:
        keys = "clusters" if fit._robust.cov_type.is_clustered else "times"
        return f"{fit.df_test + 1:,} {keys} are too few to test {slopes:,} slopes"
    under = " under one of the cluster keys" if fit._robust and fit._robust.one_way else ""
    return f"the slopes' covariance is singular{under}"


def _describe_f(fit: Any, t: int) -> str:
    statistic = _of_target(fit.fvalue, t)
    if np.isnan(statistic):
        return f"No F test: {_why_no_f(fit)}"
    return f"F {statistic:.4g} (p {p_value_text(_of_target(fit.f_pvalue, t))})"


def _describe_model_tests(fit: Any, t: int) -> str:
    parts = []
    if fit.terms:
        parts.append(_describe_f(fit, t))
    if not fit._instruments:
        parts.append(f"AIC {_of_target(fit.aic, t):.6g}; BIC {_of_target(fit.bic, t):.6g}")
    return "; ".join(parts)


def _bounds_joint_tests(fit: Any) -> bool:
    """Whether joint tests are bounded by those under each cluster key: not before version 3."""
    return bool(fit._robust and fit._robust.one_way)


def _describe_method(fit: Any, t: int) -> list[str]:
    if not fit._has_errors:
        penalty = f"; {fit._schema.penalty.describe()}" if fit._schema.penalty else ""
        return [f"Solver: {fit.solver}{penalty}; no standard errors"]
    condition = f"; condition number {fit.scaled_condition:.3g}" * bool(fit.terms)
    lines = [f"Errors: {describe_errors(fit)}; solver: {fit.solver}{condition}"]
    if fit._robust and any(fit._robust.is_repaired[t : t + 1]):
        doubt = "" if _bounds_joint_tests(fit) else ". Joint tests may overstate their significance"
        lines.append(
            "The covariance was not positive semidefinite, so its negative eigenvalues are set to "
            f"0{doubt}"
        )
    return lines


def _describe_clusters(fit: Any, full: bool) -> list[str]:
    robust = fit._robust
    if len(lost := fit._covariance.lost_terms):
        names = [fit.terms[j - 1 + fit._schema.intercept] for j in lost]
        return [
            f"One cluster alone identifies {listed(names, full)}, so leaving it out gives no "
            "estimate, and the jackknife no error"
        ]
    if robust.cov_type.name == "cluster" and min(robust.cluster_counts) < _FEW_CLUSTERS:
        remedy = "" if fit._instruments else '. See cov_type="jackknife" and bootstrap_test'
        return [f"With under {_FEW_CLUSTERS} clusters these errors tend to be too small{remedy}"]
    return []


def _describe_dependence(fit: Any, full: bool) -> str:
    terms = fit.terms
    names = [terms[j - 1 + fit._schema.intercept] for j in fit._solution.dependent]
    return f"Dependent columns (rank {fit.rank} of {len(terms)}): {listed(names, full)}"


def notes(fit: Any, t: int, full: bool) -> list[str]:
    """The lines below the table of target t."""
    lines = [_describe_quality(fit, t)]
    if fit._has_errors:
        lines.append(_describe_model_tests(fit, t))
    if fit._instruments:
        lines += fit._instruments.of_target(t).notes(fit.terms, _bounds_joint_tests(fit), full)
    lines += _describe_method(fit, t)
    if fit._robust:
        lines += _describe_clusters(fit, full)
    if fit._schema.is_selected:
        lines.append(
            "The terms were chosen on these rows. Errors and tests ignore that choice, and so "
            "overstate significance"
        )
    if fit._solution.is_dependent:
        lines.append(_describe_dependence(fit, full))
    return lines
