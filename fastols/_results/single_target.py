"""One target's part of a fit of several."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._covariance.covariance import Robust
from fastols._effects.fitted_effects import Effects
from fastols._inputs.schema import Schema
from fastols._instruments.diagnostics import Instruments


def _changed(struct: Any, **changes: Any) -> Any:
    kept = {field.name: getattr(struct, field.name) for field in type(struct).fields}
    return type(struct)(**kept | changes)


def solution_of_target(solution: Solution, t: int) -> Solution:
    targets, terms = solution.params.shape
    others = [terms + other for other in range(targets) if other != t]

    def without_others(struct: Any, *vectors: str) -> Any:
        return _changed(struct, **{v: np.delete(getattr(struct, v), others) for v in vectors})

    by_target = ("params", "slopes", "rss", "coordinates")
    return _changed(
        solution,
        scaling=without_others(solution.scaling, "scales", "shifts", "roundoff"),
        moments=without_others(solution.moments, "offsets", "squares", "lowest", "highest"),
        **{name: getattr(solution, name)[t : t + 1] for name in by_target},
    )


def schema_of_target(schema: Schema, t: int, targets: int) -> Schema:
    encoding = schema.encoding
    if encoding is not None:
        formula = encoding.formula._replace(targets=encoding.formula.targets[t : t + 1])
        encoding = replace(encoding, formula=formula)
    names = schema.targets(targets)[t : t + 1]
    return schema._replace(target_names=names, one_target=True, encoding=encoding)


def effects_of_target(effects: Effects, t: int) -> Effects:
    features = len(effects.origins) - len(effects.r2)
    return effects._replace(
        factors=tuple(each._replace(values=each.values[:, t : t + 1]) for each in effects.factors),
        origins=np.append(effects.origins[:features], effects.origins[features + t]),
        r2=effects.r2[t : t + 1],
    )


def instruments_of_target(instruments: Instruments, t: int) -> Instruments:
    return instruments._replace(sargan=instruments.sargan[t : t + 1])


def robust_of_target(robust: Robust, t: int) -> Robust:
    return robust._replace(
        meat=robust.meat[t : t + 1],
        variances=None if robust.variances is None else robust.variances[t : t + 1],
        covariance=None if robust.covariance is None else robust.covariance[t : t + 1],
        is_repaired=robust.is_repaired[t : t + 1],
        by_key=tuple(robust_of_target(each, t) for each in robust.by_key),
    )
