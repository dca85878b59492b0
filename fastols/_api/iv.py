"""Regression with instruments, by two-stage least squares."""

from functools import partial
from itertools import pairwise
from typing import Any

from fastols._api.sampling import (
    absorb_effects,
    count_repeats,
    fit_sample,
    schema_of,
    without_intercept,
)
from fastols._core.checks import checked_model
from fastols._core.solving.problem import Model
from fastols._covariance.cov_types import CovType, checked_cov_type
from fastols._covariance.covariance import Covariance, Robust
from fastols._covariance.regression import Regression
from fastols._covariance.robust_errors import robust_errors
from fastols._effects.degrees import NOTHING_ABSORBED, AbsorbedDegrees
from fastols._errors import RankWarning, warn
from fastols._formula.formulas import Formula, column_names_in
from fastols._formula.terms import name_of
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.request import Request
from fastols._instruments.diagnostics import Instruments, first_stage_f, sargan
from fastols._instruments.stage_rows import (
    ColumnRoles,
    SecondStage,
    first_stage_design,
    first_stage_scaling,
)
from fastols._instruments.two_stages import TwoStages, solve_two_stages
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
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
    progress: bool | None = None,
) -> Fit:
    """Fit by two-stage least squares. The other arguments are those of `ols`, less HC2 and HC3.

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
    robust_type = checked_cov_type(cov_type, clusters is not None, lags)
    if robust_type and robust_type.leverage_power:
        raise ValueError(
            f'cov_type={cov_type!r} needs leverages, which two stages do not have. Use "HC1"'
        )
    request = Request(formula, None, data, weights, clusters, missing, absorb=absorb)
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


def _first_stage_covariance(
    sample: Sample,
    columns: ColumnRoles,
    stages: TwoStages,
    degrees: AbsorbedDegrees,
    cov_type: CovType | None,
) -> Covariance:
    scaling = first_stage_scaling(columns, stages.first, sample.triangle.scaling)
    regression = Regression.of(stages.first, *degrees)._replace(scaling=scaling)
    if cov_type is None:
        return Covariance(regression, None)
    rows = sample.rows.transformed(partial(first_stage_design, columns))
    return Covariance(regression, robust_errors(regression, cov_type, rows))


def _second_stage_errors(
    sample: Sample,
    columns: ColumnRoles,
    stages: TwoStages,
    degrees: AbsorbedDegrees,
    cov_type: CovType | None,
) -> Robust | None:
    if cov_type is None:
        return None
    stage = SecondStage.of(columns, stages.first, stages.second, sample.triangle.scaling)
    regression = Regression.of(stages.second, *degrees)._replace(scaling=stage.scaling)
    return robust_errors(regression, cov_type, sample.rows.transformed(stage.design_of))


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

    parts = sample, columns, stages, absorbed.degrees if absorbed else NOTHING_ABSORBED, cov_type
    tested = [j - len(columns.endogenous) for j in stages.used]
    first = _first_stage_covariance(*parts)
    instruments = Instruments(
        names=tuple(encoding.names[j - 1] for j in stages.used),
        first_stage_f=first_stage_f(first, tested),
        sargan=sargan(solution.moments.nobs, stages.explained, solution.rss, stages.spare),
        spare=stages.spare,
        is_first_repaired=first.robust is not None and any(first.robust.is_repaired),
    )
    robust = _second_stage_errors(*parts)

    regressors = encoding.of_terms(encoding.formula.terms)
    schema = schema._replace(feature_names=regressors.names, encoding=regressors)
    _report_redundant(encoding, columns, stages.used)
    warn_of_solution(solution, schema, has_effects=absorbed is not None)
    effects = absorbed.effects(solution) if absorbed else None
    return Fit(solution, schema, robust, _effects=effects, _instruments=instruments)
