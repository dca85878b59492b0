"""Regression with instruments, by two-stage least squares."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from fastols._api.sampling import fit_sample, schema_of
from fastols._core.checks import checked_model
from fastols._core.solving.problem import Model
from fastols._covariance.cov_types import CovType, checked_cov_type
from fastols._effects.degrees import NOTHING_ABSORBED
from fastols._effects.estimation import absorb_effects, count_repeats, without_intercept
from fastols._errors import RankWarning, warn
from fastols._formula.formulas import Formula, column_names_in
from fastols._formula.terms import name_of
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._instruments.diagnostics import Instruments, first_stage_f, sargan
from fastols._instruments.stage_errors import StageErrors
from fastols._instruments.stage_rows import (
    ColumnRoles,
)
from fastols._instruments.two_stages import solve_two_stages
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._results.storage.fit_format import FitParts
from fastols._solvers.routes import solve_summary
from fastols._solvers.samples import Sample


def iv(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    absorb: Any = None,
    missing: str = "raise",
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    on: Any = None,
    unit: Any = None,
    progress: bool | None = None,
) -> Fit:
    """Fit by two-stage least squares. The other arguments are those of `ols`.

    It has no HC2, HC3 or jackknife.

    Parameters
    ----------
    formula : str
        Such as "y ~ x + [price ~ cost + rain] | region". In the brackets, the endogenous terms are
        on the left and their instruments on the right.

    Examples
    --------
    >>> data = {"y": [1, 3, 4, 8], "price": [1, 2, 2, 4], "cost": [0, 0, 1, 1]}
    >>> iv("y ~ [price ~ cost]", data=data).coef.round(4)
    array([2.6667])
    """
    robust_type = checked_cov_type(cov_type, lags, clusters=clusters, on=on, unit=unit)
    if robust_type and robust_type.leverage_power:
        raise ValueError(
            f'cov_type={cov_type!r} needs leverages, which two stages do not have. Use "HC1"'
        )
    if robust_type and robust_type.refits:
        raise ValueError(f'iv has no cov_type={cov_type!r}. Use "cluster"')
    request = Request(formula, None, data, weights, None, missing, absorb=absorb)
    request.set_error_keys(clusters, on, unit)
    request.counts = counts
    if request.formula is None or not request.formula.endogenous:
        raise ValueError(
            'iv takes a formula with instruments in brackets, such as "y ~ x + [price ~ cost]"'
        )
    _report_exogenous_uses(request.formula)
    model = checked_model(request.has_intercept, adopts_constant=False)
    model = without_intercept(model) if request.absorbs else model
    estimate = partial(_estimate, request, model, robust_type)
    return fit_sample(request, model, robust_type, progress, estimate)


def _report_exogenous_uses(formula: Formula) -> None:
    bare = (term[0] for term in formula.terms[-formula.endogenous :] if len(term) == 1)
    endogenous = {variable.name for variable in bare if variable.is_column}
    for term in formula.exogenous:
        if used := endogenous.intersection(column_names_in(term)):
            warn(
                f"{name_of(term)!r} is taken to be exogenous, but is made from the endogenous "
                f"{min(used)!r}. Unless you mean that, move it inside the [ ], with an instrument.",
                UserWarning,
            )


def _columns(encoding: Encoding, targets: int) -> ColumnRoles:
    formula = encoding.formula
    exogenous = encoding.of_terms(formula.exogenous)
    regressors = encoding.of_terms(formula.terms)
    stops = [1 + len(each.names) for each in (exogenous, regressors, encoding)]
    columns = ColumnRoles(*(range(*ends) for ends in pairwise([1, *stops, stops[-1] + targets])))
    if not columns.endogenous:
        raise ValueError("the endogenous terms have no columns: a category needs two levels")
    return columns


def _report_redundant(encoding: Encoding, columns: ColumnRoles, used: list[int]) -> None:
    formula = encoding.formula
    redundant = [name_of(term) for term in formula.instruments if term in formula.exogenous]
    redundant += [encoding.names[j - 1] for j in columns.instruments if j not in used]
    if redundant:
        more = f" and {len(redundant) - 20:,} more" if len(redundant) > 20 else ""
        warn(
            "Some instruments are redundant, and are ignored: "
            f"{', '.join(map(repr, redundant[:20]))}{more}. The other instruments, the exogenous "
            "terms and any absorbed effects explain them.",
            RankWarning,
        )


def _first_stage_schema(schema: Schema, columns: ColumnRoles) -> Schema:
    encoding = schema.encoding
    assert encoding is not None
    formula = encoding.formula
    features = encoding.of_terms(tuple(dict.fromkeys(formula.exogenous + formula.instruments)))
    return schema._replace(
        feature_names=features.names,
        target_names=tuple(encoding.names[j - 1] for j in columns.endogenous),
        one_target=False,
        encoding=replace(features, formula=features.formula._replace(text=None, targets=())),
    )


def _estimate(request: Request, model: Model, cov_type: CovType | None, sample: Sample) -> Fit:
    absorbed = None
    if sample.factors:
        absorbed = absorb_effects(sample, cov_type, lambda s: solve_summary(s.triangle, model))
        sample = absorbed.within
    schema = schema_of(sample, request, model)
    encoding = schema.encoding
    assert encoding is not None
    columns = _columns(encoding, len(encoding.formula.targets))
    stages = solve_two_stages(sample.triangle, columns, model)
    solution = stages.second
    count_repeats(absorbed.raw if absorbed else sample, stages.first, solution)

    degrees = absorbed.degrees if absorbed else NOTHING_ABSORBED
    errors = StageErrors(sample, columns, stages, degrees, cov_type)
    first = errors.first()
    strengths = first_stage_f(first, errors.tested)
    instruments = Instruments(
        names=tuple(encoding.names[j - 1] for j in stages.used),
        first_stage_f=strengths,
        conditional_f=errors.conditional_f(first) if len(strengths) > 1 else strengths,
        sargan=sargan(solution.moments.nobs, stages.explained, solution.rss, stages.spare),
        spare=stages.spare,
        is_first_repaired=first.robust is not None and any(first.robust.is_repaired),
    )
    robust = errors.second().robust
    effects = first_effects = None
    if absorbed:
        exogenous, endogenous, excluded, targets = columns
        effects = absorbed.effects(solution, [*exogenous, *endogenous, *targets])
        first_effects = absorbed.effects(stages.first, [*exogenous, *excluded, *endogenous])
    first_schema = _first_stage_schema(schema, columns)
    first_stage = FitParts(stages.first, first_schema, first.robust, first_effects)

    regressors = encoding.of_terms(encoding.formula.terms)
    schema = schema._replace(feature_names=regressors.names, encoding=regressors)
    _report_redundant(encoding, columns, stages.used)
    warn_of_solution(solution, schema, has_effects=absorbed is not None)
    return Fit._of_parts(FitParts(solution, schema, robust, effects, instruments, first_stage))
