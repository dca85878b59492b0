"""A fit as the groups of fields that docs/saving.md describes. Any change needs a new version."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._core.solving.solution import SOLVER_NAMES, Solution
from fastols._core.summaries.moments import Moments
from fastols._covariance.covariance import Robust
from fastols._covariance.robust_format import read_robust, robust_document
from fastols._effects.effects_format import effects_document, read_effects
from fastols._effects.fitted_effects import Effects
from fastols._inputs.schema import Schema
from fastols._instruments.diagnostics import Instruments, instruments_document, read_instruments
from fastols._json_fields import (
    Fields,
    checked_count,
    read_array,
    read_choice,
    read_field,
    read_optional_array,
    read_optional_field,
    read_terms,
)
from fastols._results.storage.schema_format import read_schema, schema_document


class FitParts(NamedTuple):
    solution: Solution
    schema: Schema
    robust: Robust | None
    effects: Effects | None
    instruments: Instruments | None = None
    first_stage: "FitParts | None" = None  # with a target for each endogenous column

    def without_inference(self) -> "FitParts":
        """The parts less every array whose size grows with the square of the terms."""
        solution = self.solution
        dropped = "basis", "inverse", "coordinates", "null"
        names = (field.name for field in Solution.fields if field.name not in dropped)
        small = Solution(**{name: getattr(solution, name) for name in names})
        return self._replace(solution=small, robust=None, first_stage=None)


def _columns_document(solution: Solution, columns: slice) -> Fields:
    return {
        "scales": solution.scaling.scales[columns],
        "origins": solution.scaling.shifts[columns],
        "means": solution.moments.offsets[columns],
        "sums_of_squares": solution.moments.squares[columns],
    }


def _sample_document(solution: Solution) -> Fields:
    moments = solution.moments
    return {
        "nobs": moments.nobs,
        "n_dropped": moments.dropped,
        "weights": {
            "scale": solution.scaling.scales[0],
            "sum": moments.weight,
            "sum_of_logs": moments.log_weights,
        },
        "features": _columns_document(solution, slice(1, moments.terms)),
        "targets": _columns_document(solution, slice(moments.terms, len(moments.offsets))),
    }


def _regression_document(solution: Solution) -> Fields:
    return {
        "solver": solution.solver_name,
        "losses": solution.losses,
        "rank": solution.rank,
        "has_intercept": solution.has_intercept,
        "constant_term": solution.constant_term or None,
        "spans_constant": solution.is_centred,
        "value_at_origin": solution.slopes[:, 0],
        "slopes": solution.slopes[:, 1:],
        "rss": solution.rss,
        "dependent_terms": np.flatnonzero(solution.involved).tolist(),
        "null_space": solution.null if len(solution.null) else None,
    }


def _qr_document(solution: Solution) -> Fields:
    fitted = slice(0 if solution.has_intercept else 1, None)
    return {
        "basis": solution.basis[fitted].tolist(),
        "r_inverse": solution.inverse[fitted, fitted],
        "effects": solution.coordinates[:, fitted],
    }


def fit_document(parts: FitParts) -> Fields:
    solution, schema, robust, effects, instruments, first_stage = parts
    return {
        **schema_document(schema),
        "params": solution.params,
        "sample": _sample_document(solution),
        "regression": _regression_document(solution),
        "qr": _qr_document(solution) if len(solution.basis) else None,
        "robust": robust and robust_document(robust),
        "absorbed": effects and effects_document(effects),
        "instruments": instruments and instruments_document(instruments),
        "first_stage": first_stage and fit_document(first_stage),
    }


def _read_sample(sample: Fields, targets: int, terms: int) -> tuple[Scaling, Moments]:
    weights = read_field(sample, "weights", dict)

    def columns(name: str, of_weights: Any = 0.0) -> np.ndarray:
        """A value for each column in the order of a table, where the weights come first."""
        of_features = read_array(read_field(sample, "features", dict), name, terms - 1)
        of_targets = read_array(read_field(sample, "targets", dict), name, targets)
        return np.hstack([of_weights, of_features, of_targets])

    scaling = Scaling(
        scales=np.append(columns("scales", read_array(weights, "scale")), np.ones(SPARE_COLUMNS)),
        shifts=np.append(columns("origins"), np.zeros(SPARE_COLUMNS)),
        roundoff=terms + targets + SPARE_COLUMNS,
    )
    moments = Moments(
        terms=terms,
        nobs=checked_count("nobs", sample["nobs"], least=1),
        dropped=read_field(sample, "n_dropped", int),
        weight=float(read_array(weights, "sum")),
        log_weights=read_field(weights, "sum_of_logs", float),
        offsets=columns("means"),
        squares=columns("sums_of_squares"),
        lowest=terms + targets,
        highest=terms + targets,
    )
    return scaling, moments


def _read_qr(qr: Fields, regression: Fields, targets: int, terms: int) -> dict[str, np.ndarray]:
    """The solution's arrays from QR, with a place for the intercept even if it has none."""
    basis = read_terms(qr, "basis", terms)
    rank = len(basis)
    if rank != regression["rank"]:
        raise ValueError(f"basis has {rank} terms, but rank is {regression['rank']}")
    spare = 0 if regression["has_intercept"] else 1
    basis = [0] * spare + basis
    if basis[:1] != [0] or len(set(basis)) < len(basis):
        raise ValueError("basis repeats a term, or misplaces the intercept")
    null = read_optional_array(regression, "null_space", -1, terms)
    return {
        "basis": np.array(basis),
        "inverse": np.pad(read_array(qr, "r_inverse", rank, rank), (spare, 0)),
        "coordinates": np.pad(read_array(qr, "effects", targets, rank), ((0, 0), (spare, 0))),
        "null": np.empty((0, terms)) if null is None else null,
    }


def read_params(fields: Fields) -> np.ndarray:
    """The saved estimates, whose shape (targets, terms) decides those of all other arrays."""
    params = read_array(fields, "params", -1, -1)
    if not params.size:
        raise ValueError("params is empty")
    return params


def _read_solution(fields: Fields) -> Solution:
    params = read_params(fields)
    targets, terms = params.shape
    scaling, moments = _read_sample(read_field(fields, "sample", dict), targets, terms)
    regression = read_field(fields, "regression", dict)
    qr = read_optional_field(fields, "qr", dict)
    constant_term = read_optional_field(regression, "constant_term", int) or 0
    involved = np.zeros(terms, np.int64)
    involved[read_terms(regression, "dependent_terms", terms)] = 1
    heights = read_array(regression, "value_at_origin", targets)
    return Solution(
        solver=SOLVER_NAMES.index(read_choice(regression, "solver", SOLVER_NAMES)),
        rank=checked_count("rank", regression["rank"], most=terms),
        has_intercept=read_field(regression, "has_intercept", bool),
        constant_term=checked_count("constant_term", constant_term, most=terms - 1),
        is_centred=read_field(regression, "spans_constant", bool),
        error=math.nan,
        is_dependent=bool(involved[1:].any()),
        scaling=scaling,
        moments=moments,
        params=params,
        slopes=np.column_stack([heights, read_array(regression, "slopes", targets, terms - 1)]),
        rss=read_array(regression, "rss", targets),
        involved=involved,
        losses=read_array(regression, "losses", -1),
        **({} if qr is None else _read_qr(qr, regression, targets, terms)),
    )


def read_fit(fields: Fields) -> FitParts:
    """Read a fit of version 2 or 3. A damaged field raises KeyError, TypeError or ValueError."""
    fields = {"absorbed": None, "instruments": None, "first_stage": None} | fields
    solution = _read_solution(fields)
    shape = solution.params.shape
    robust = read_optional_field(fields, "robust", dict)
    absorbed = read_optional_field(fields, "absorbed", dict)
    instruments = read_optional_field(fields, "instruments", dict)
    first_stage = read_optional_field(fields, "first_stage", dict)
    if first_stage and len(read_params(first_stage)) != len((instruments or {})["first_stage_f"]):
        raise ValueError("its first stage does not have a target for each endogenous column")
    return FitParts(
        solution=solution,
        schema=read_schema(fields, *shape),
        robust=None if robust is None else read_robust(robust, solution),
        effects=None if absorbed is None else read_effects(absorbed, *shape),
        instruments=None if instruments is None else read_instruments(instruments, *shape),
        first_stage=None if first_stage is None else read_fit(first_stage),
    )
