"""Fits as JSON. docs/saving.md describes the format, and every change to it needs a new version."""

import json
import math
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from fastols._inference.cov_types import COV_TYPES, CovType
from fastols._inference.regression import Regression
from fastols._inference.robust.result import Robust
from fastols._inputs.schema import Schema
from fastols._kernels.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._kernels.solving.solution import SOLVER_NAMES, Solution
from fastols._kernels.summaries.moments import Moments
from fastols._results import version_1
from fastols._results.json_fields import (
    bad_field,
    checked_count,
    encode,
    read_array,
    read_names,
    read_optional_array,
    read_plain,
    read_terms,
)

FORMAT = "fastols.fit"
VERSION = 2

# The format's plain fields, named here so that renaming an attribute cannot change it unnoticed.
_SCHEMA = {"one_target": bool, "intercept": bool, "ridge": float, "drops": bool, "weighted": bool}
_COUNTS = {"nobs": int, "dropped": int, "log_weights": float}
_FLAGS = {"shifted": bool, "confounded": bool, "anchor": int}


def _robust_document(robust: Robust) -> dict[str, Any]:
    return {
        "meat": encode(robust.meat),
        "groups": robust.groups,
        "lags": robust.cov_type.lags,
        "whitened": robust.is_whitened,
        "variances": encode(robust.variances),
        "covariance": encode(robust.covariance),
    }


def _solution_document(solution: Solution) -> dict[str, Any]:
    moments = solution.moments
    columns = len(moments.offsets)
    has_factor = len(solution.basis) > 0
    arrays = {
        "params": solution.params,
        "slopes": solution.slopes,
        "rss": solution.rss,
        "losses": solution.losses,
        "scales": solution.scaling.scales[:columns],
        "shifts": solution.scaling.shifts[:columns],
        "offsets": moments.offsets,
        "squares": np.append(moments.weight, moments.squares[1:]),
        "dependent": solution.dependent,
        "basis": solution.basis if has_factor else None,
        "inverse": solution.inverse if has_factor else None,
        "effects": solution.effects if has_factor else None,
        "null": solution.null if len(solution.null) else None,
    }
    return {
        "solver": solution.solver_name,
        **{name: getattr(moments, name) for name in _COUNTS},
        "rank": solution.rank,
        "shifted": solution.has_intercept,
        "centred": solution.is_centred,
        "confounded": bool(solution.involved[0]),
        "anchor": solution.constant_term,
        **{name: encode(array) for name, array in arrays.items()},
    }


def _document(solution: Solution, schema: Schema, robust: Robust | None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "feature_names": schema.feature_names,
        "target_names": schema.target_names,
        "backend": schema.backend,
        **{name: kind(getattr(schema, name)) for name, kind in _SCHEMA.items()},
        **_solution_document(solution),
        "cov_type": robust.cov_type.name if robust else "classical",
        "robust": robust and _robust_document(robust),
    }


def write(
    path: str | os.PathLike[str], solution: Solution, schema: Schema, robust: Robust | None
) -> None:
    content = json.dumps(_document(solution, schema, robust), allow_nan=False)
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(content + "\n")
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # not the draft's name
        error.filename2 = None
        raise
    finally:
        draft.unlink(missing_ok=True)


def _read_scaling(fields: dict[str, Any], columns: int) -> Scaling:
    return Scaling(
        scales=np.append(read_array(fields, "scales", columns), np.ones(SPARE_COLUMNS)),
        shifts=np.append(read_array(fields, "shifts", columns), np.zeros(SPARE_COLUMNS)),
        roundoff=columns + SPARE_COLUMNS,
    )


def _read_moments(fields: dict[str, Any], terms: int, columns: int) -> Moments:
    checked_count("nobs", fields["nobs"], least=1)
    squares = read_array(fields, "squares", columns)
    return Moments(
        terms=terms,
        weight=squares[0],
        offsets=read_array(fields, "offsets", columns),
        squares=np.append(0.0, squares[1:]),
        lowest=columns,
        highest=columns,
        **read_plain(fields, _COUNTS),
    )


def _read_factor(fields: dict[str, Any], targets: int, terms: int) -> dict[str, np.ndarray]:
    """The arrays of a solution that are empty without standard errors."""
    if fields["inverse"] is None:
        return {}
    basis = np.array(read_terms(fields, "basis", terms))
    size = len(basis)
    if not size or size - (not fields["shifted"]) != fields["rank"]:
        raise ValueError(f"basis has {size} terms, but rank is {fields['rank']}")
    null = read_optional_array(fields, "null", -1, terms)
    return {
        "basis": basis,
        "inverse": read_array(fields, "inverse", size, size),
        "effects": read_array(fields, "effects", targets, size),
        "null": np.empty((0, terms)) if null is None else null,
    }


def _read_solution(fields: dict[str, Any]) -> Solution:
    params = read_array(fields, "params", -1, -1)
    if not params.size:
        raise ValueError("params is empty")
    targets, terms = params.shape
    if fields["solver"] not in SOLVER_NAMES:
        raise bad_field("solver", fields["solver"])
    flags = read_plain(fields, _FLAGS)
    read_terms(fields, "anchor", terms)
    involved = np.zeros(terms, np.int64)
    involved[read_terms(fields, "dependent", terms)] = 1
    involved[0] = flags["confounded"]
    solution = Solution(
        solver=SOLVER_NAMES.index(fields["solver"]),
        rank=checked_count("rank", fields["rank"], most=terms),
        has_intercept=flags["shifted"],
        constant_term=flags["anchor"],
        error=math.nan,
        is_dependent=bool(involved[1:].any()),
        scaling=_read_scaling(fields, terms + targets),
        moments=_read_moments(fields, terms, terms + targets),
        params=params,
        slopes=read_array(fields, "slopes", targets, terms),
        rss=read_array(fields, "rss", targets),
        involved=involved,
        losses=read_array(fields, "losses", -1),
        **_read_factor(fields, targets, terms),
    )
    if fields["version"] == 1:
        solution.is_centred = version_1.was_centred(solution)
    else:
        solution.is_centred = read_plain(fields, {"centred": bool})["centred"]
    return solution


def _read_schema(fields: dict[str, Any], solution: Solution) -> Schema:
    targets, terms = solution.params.shape
    if not isinstance(fields["backend"], str | None):
        raise bad_field("backend", fields["backend"])
    return Schema(
        feature_names=read_names(fields, "feature_names", terms - 1),
        target_names=read_names(fields, "target_names", targets),
        backend=fields["backend"],
        **read_plain(fields, _SCHEMA),
    )


def _read_robust(fields: dict[str, Any], solution: Solution) -> Robust | None:
    kind = fields["cov_type"]
    if kind not in COV_TYPES:
        raise bad_field("cov_type", kind)
    if kind == "classical":
        return None
    robust = fields["robust"]
    if not isinstance(robust, dict) or not isinstance(robust["groups"], list):
        raise bad_field("robust", robust)
    if fields["version"] == 1:
        robust = robust | version_1.ROBUST_FIELDS
    targets, terms = solution.params.shape
    whitened = read_plain(robust, {"whitened": bool})["whitened"]
    bread = Regression.of(solution).bread
    effects = bread.size if bread else 1
    size = effects if whitened else terms
    meat = read_array(robust, "meat", targets, size, size)
    variances = read_optional_array(robust, "variances", targets, terms)
    covariance = read_optional_array(robust, "covariance", targets, terms, terms)
    if variances is not None and bread is None:
        raise ValueError("it has variances, but no inverse")
    groups = tuple(checked_count("groups", count, least=2) for count in robust["groups"])
    if not (robust["lags"] is None or type(robust["lags"]) is int):
        raise bad_field("lags", robust["lags"])
    return Robust(CovType(kind, robust["lags"]), meat, groups, whitened, variances, covariance)


def read(path: str | os.PathLike[str]) -> tuple[Solution, Schema, Robust | None]:
    try:
        fields = json.loads(Path(path).read_bytes())
    except RecursionError:
        raise ValueError(f"{path} is not a saved fastols fit: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path} is truncated, or is not a saved fastols fit: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved fastols fit")
    if fields.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {fields.get('version')!r}, and this fastols reads "
            f"versions up to {VERSION}. A newer file needs a newer fastols"
        )
    try:
        solution = _read_solution(fields)
        return solution, _read_schema(fields, solution), _read_robust(fields, solution)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged fastols fit: {cause}") from None
