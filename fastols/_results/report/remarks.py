"""What a summary says above and below its table."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastols._effects.effect_results import factor_names
from fastols._instruments.diagnostics import WEAK_F

_NAMES_SHOWN = 10
_FORMULA_SHOWN = 300  # letters


def printable(name: str) -> str:
    """Control characters would break the table, or drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def p_value_text(p: float) -> str:
    """The smallest ones underflow, and no p-value is 0."""
    return "<1e-300" if p < 1e-300 else f"{p:.3g}"


def _listed(names: Sequence[str], full: bool) -> str:
    shown = names if full else names[:_NAMES_SHOWN]
    hidden = len(names) - len(shown)
    return ", ".join(map(printable, shown)) + f" and {hidden:,} more" * bool(hidden)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _of_target(values: Any, t: int) -> float:
    return float(np.atleast_1d(values)[t])


def title(fit: Any, target: str) -> str:
    method = "two-stage least squares" if fit._instruments else "least squares"
    method = f"Weighted {method}" if fit._schema.weighted else method.capitalize()
    dropped = f" ({fit.n_dropped:,} dropped)" * bool(fit.n_dropped)
    return f"{method} of {printable(target)} on {fit.nobs:,} rows{dropped}"


def _describe_formula(text: str, full: bool) -> str:
    formula = printable(re.sub(r"\s*\n\s*", " ", text.strip()))
    if len(formula) > _FORMULA_SHOWN and not full:
        formula = f"{formula[:_FORMULA_SHOWN]} ..."
    return f"Formula: {formula}"


def _describe_effects(fit: Any, full: bool) -> str:
    named = zip(factor_names(fit._effects), fit._effects.factors, strict=True)
    factors = [f"{name} ({_counted(len(each.levels), 'level')})" for name, each in named]
    singletons = f"; {_counted(fit.n_singletons, 'singleton')} left out" * bool(fit.n_singletons)
    return f"Absorbed: {_listed(factors, full)}{singletons}"


def subtitles(fit: Any, full: bool) -> list[str]:
    lines = []
    encoding = fit._schema.encoding
    if encoding is not None and encoding.formula.text is not None:
        lines.append(_describe_formula(encoding.formula.text, full))
    if fit._effects:
        lines.append(_describe_effects(fit, full))
    if fit._instruments:
        lines.append(f"Instruments: {_listed(fit._instruments.names, full)}")
    return lines


def describe_errors(fit: Any) -> str:
    robust = fit._robust
    return str(robust.cov_type.describe(robust.groups) if robust else fit.cov_type)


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
    if fit._robust and fit._robust.groups and slopes > fit.df_test:
        return f"{fit.df_test + 1:,} clusters are too few to test {slopes:,} slopes"
    under = " under one of the cluster keys" if fit._robust and fit._robust.by_key else ""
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
    """Whether each cluster key alone bounds them, as it does not in files before version 3."""
    return bool(fit._robust.by_key)


def _describe_instruments(fit: Any, t: int, full: bool) -> list[str]:
    strengths = list(zip(fit.terms[-len(fit.first_stage_f) :], fit.first_stage_f, strict=True))
    lines = [f"First-stage F: {_listed([f'{name} {f:.4g}' for name, f in strengths], full)}"]
    if weak := [name for name, f in strengths if f < WEAK_F]:
        lines.append(
            f"The instruments are weak for {_listed(weak, full)} (F under {WEAK_F}), so estimates "
            "and intervals may mislead"
        )
    if np.isnan(fit.first_stage_f).any():
        lines.append(
            "A first-stage F is NaN where its covariance is singular, as with too few clusters"
        )
    if fit._instruments.is_first_repaired and not _bounds_joint_tests(fit):
        lines.append(
            "The first stage's covariance had negative eigenvalues, now 0, so its F may be far too "
            "large. Judge the instruments with one cluster key too"
        )
    statistic, pvalue, df = fit.overidentification
    if not df:
        return [*lines, "Exactly identified, so there is no Sargan test"]
    sargan = f"Sargan {_of_target(statistic, t):.4g} (p {p_value_text(_of_target(pvalue, t))})"
    return [*lines, f"{sargan} on {_counted(df, 'degree')} of freedom"]


def _describe_method(fit: Any, t: int) -> list[str]:
    if not fit._has_errors:
        ridge = f"; ridge {fit._schema.ridge:g}" * bool(fit._schema.ridge)
        return [f"Solver: {fit.solver}{ridge}; no standard errors"]
    condition = f"; condition number {fit.scaled_condition:.3g}" * bool(fit.terms)
    lines = [f"Errors: {describe_errors(fit)}; solver: {fit.solver}{condition}"]
    if fit._robust and any(fit._robust.is_repaired[t : t + 1]):
        doubt = "" if _bounds_joint_tests(fit) else ". Joint tests may overstate their significance"
        lines.append(
            "The covariance was not positive semidefinite, so its negative eigenvalues are set to "
            f"0{doubt}"
        )
    return lines


def _describe_dependence(fit: Any, full: bool) -> str:
    terms = fit.terms
    names = [terms[j - 1 + fit._schema.intercept] for j in fit._solution.dependent]
    return f"Dependent columns (rank {fit.rank} of {len(terms)}): {_listed(names, full)}"


def notes(fit: Any, t: int, full: bool) -> list[str]:
    """Those of target t."""
    lines = [_describe_quality(fit, t)]
    if fit._has_errors:
        lines.append(_describe_model_tests(fit, t))
    if fit._instruments:
        lines += _describe_instruments(fit, t, full)
    lines += _describe_method(fit, t)
    if fit._solution.is_dependent:
        lines.append(_describe_dependence(fit, full))
    return lines
