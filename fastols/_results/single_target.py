"""One target's part of a fit of several."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._covariance.covariance import Robust
from fastols._formula.formulas import formula_text, product_of
from fastols._inputs.schema import Schema
from fastols._results.storage.fit_format import FitParts


def _changed(struct: Any, **changes: Any) -> Any:
    kept = {field.name: getattr(struct, field.name) for field in type(struct).fields}
    return type(struct)(**kept | changes)


def _solution_of_target(solution: Solution, t: int) -> Solution:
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


def _schema_of_target(schema: Schema, t: int, targets: int) -> Schema:
    encoding = schema.encoding
    if encoding is not None:
        formula = encoding.formula._replace(targets=encoding.formula.targets[t : t + 1])
        encoding = replace(encoding, formula=formula)
    names = schema.targets(targets)[t : t + 1]
    return schema._replace(target_names=names, one_target=True, encoding=encoding)


def _robust_of_target(robust: Robust, t: int) -> Robust:
    return robust._replace(
        meat=robust.meat[t : t + 1],
        variances=None if robust.variances is None else robust.variances[t : t + 1],
        covariance=None if robust.covariance is None else robust.covariance[t : t + 1],
        is_repaired=robust.is_repaired[t : t + 1],
        one_way=tuple(_robust_of_target(each, t) for each in robust.one_way),
    )


def parts_of_target(parts: FitParts, t: int) -> FitParts:
    return parts._replace(
        solution=_solution_of_target(parts.solution, t),
        schema=_schema_of_target(parts.schema, t, len(parts.solution.rss)),
        robust=parts.robust and _robust_of_target(parts.robust, t),
        effects=parts.effects and parts.effects.of_target(t),
        instruments=parts.instruments and parts.instruments.of_target(t),
    )


def first_stages(first: FitParts, second: Schema) -> Iterator[FitParts]:
    """Each endogenous column's first stage. One of numbers becomes the formula's target."""
    assert second.encoding is not None
    count = len(first.solution.rss)
    for t, column in enumerate(second.encoding.columns[-count:]):
        parts = parts_of_target(first, t)
        encoding = parts.schema.encoding
        if encoding is not None and set(column.levels) == {None}:
            target = product_of(column.interaction.variables)
            formula = encoding.formula
            formula = formula._replace(
                text=formula_text(target, formula.terms, formula.intercept),
                targets=(target,),
                constants=formula.constants + second.encoding.formula.constants,
            )
            encoding = replace(encoding, formula=formula)
            schema = parts.schema._replace(encoding=encoding, target_names=(target.name,))
            parts = parts._replace(schema=schema)
        yield parts
