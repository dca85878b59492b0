"""Fits as JSON. docs/saving.md describes the format, and every change to it needs a new version."""

import json
import math
import os
import reprlib
import secrets
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fastols._inference.recipe import COV_TYPES
from fastols._inference.robust import Robust
from fastols._inputs.table import Setting
from fastols._kernels.blocks import SCALE, SHIFT, SPARE_UNITS
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._solvers.solution import Solution

FORMAT, VERSION = "fastols.fit", 2

# The format's plain fields, named here so that renaming an attribute cannot change it unnoticed.
_SETTING = {"one_target": bool, "intercept": bool, "ridge": float, "drops": bool, "weighted": bool}
_SOLUTION = {
    "solver": str, "nobs": int, "dropped": int, "log_weights": float, "rank": int,
    "shifted": bool, "confounded": bool, "anchor": int,
}  # fmt: skip


def _encode(array: Any) -> Any:
    """Nested lists. JSON has no NaN or infinity, so those become "nan", "inf" and "-inf"."""
    if array is None:
        return None
    values = np.asarray(array)
    boxed, special = values.astype(object), ~np.isfinite(values)
    boxed[special] = values[special].astype(str).tolist()
    return boxed.tolist()


def _robust_document(robust: Robust) -> dict[str, Any]:
    return {
        "meat": _encode(robust.meat),
        "groups": robust.groups,
        "lags": robust.lags,
        "whitened": robust.whitened,
        "variances": _encode(robust.variances),
        "covariance": _encode(robust.covariance),
    }


def _document(s: Solution, setting: Setting, robust: Robust | None) -> dict[str, Any]:
    columns = s.moments.shape[1]
    arrays = {
        "params": s.params, "slopes": s.slopes, "rss": s.rss, "losses": s.losses,
        "scales": s.units[SCALE, :columns], "shifts": s.units[SHIFT, :columns],
        "offsets": s.moments[OFFSET], "squares": s.moments[CENTRED], "dependent": s.dependent,
        "basis": s.basis, "inverse": s.inverse, "effects": s.effects, "null": s.null,
    }  # fmt: skip
    return {
        "format": FORMAT,
        "version": VERSION,
        "feature_names": setting.feature_names,
        "target_names": setting.target_names,
        "backend": setting.backend,
        **{name: kind(getattr(setting, name)) for name, kind in _SETTING.items()},
        **{name: kind(getattr(s, name)) for name, kind in _SOLUTION.items()},
        **{name: _encode(array) for name, array in arrays.items()},
        "cov_type": robust.kind if robust else "classical",
        "robust": robust and _robust_document(robust),
    }


def write(
    path: str | os.PathLike[str], solution: Solution, setting: Setting, robust: Robust | None
) -> None:
    content = json.dumps(_document(solution, setting, robust), allow_nan=False)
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
        error.filename, error.filename2 = os.fspath(path), None  # not the draft's name
        raise
    finally:
        draft.unlink(missing_ok=True)


def _array(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray:
    """An array of this shape, where -1 is any length. Kernels check no bounds, so this must."""
    try:
        array = np.array(fields[name], dtype=object).astype(np.float64)
    except (OverflowError, RuntimeError, TypeError, ValueError):
        raise ValueError(f"{name} is not an array of float64 numbers") from None
    if not array.size and 0 in shape:
        return np.empty(shape)
    if array.ndim != len(shape) or any(
        want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}")
    return array


def _optional_array(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray | None:
    return None if fields[name] is None else _array(fields, name, *shape)


def _bad_field(name: str, value: Any) -> ValueError:
    return ValueError(f"{name} is {reprlib.repr(value)}")


def _count(name: str, value: Any, least: int = 0, most: int = sys.maxsize) -> int:
    if type(value) is not int or not least <= value <= most:
        raise _bad_field(name, value)
    return value


def _plain(fields: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
    for name, kind in kinds.items():
        value = fields[name]
        if kind is int:
            _count(name, value)
        elif kind is float:
            if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
                raise _bad_field(name, value)
        elif type(value) is not kind:
            raise _bad_field(name, value)
    return {name: fields[name] for name in kinds}


def _terms(fields: dict[str, Any], name: str, terms: int) -> list[int]:
    listed = fields[name] if isinstance(fields[name], list) else [fields[name]]
    if not all(type(j) is int and 0 <= j < terms for j in listed):
        raise ValueError(f"{name} names a term that the fit does not have")
    return listed


def _names(fields: dict[str, Any], name: str, count: int) -> tuple[str, ...] | None:
    names = fields[name]
    if names is None:
        return None
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise _bad_field(name, names)
    if len(names) != count:
        raise ValueError(f"{name} does not have {count} entries")
    return tuple(names)


def _read_solution(fields: dict[str, Any]) -> Solution:
    params = _array(fields, "params", -1, -1)
    if not params.size:
        raise ValueError("params is empty")
    targets, terms = params.shape
    columns = terms + targets
    units = np.zeros((3, columns + SPARE_UNITS))
    units[SCALE, :columns] = _array(fields, "scales", columns)
    units[SHIFT, :columns] = _array(fields, "shifts", columns)
    moments = np.zeros((3, columns))
    moments[OFFSET] = _array(fields, "offsets", columns)
    moments[CENTRED] = _array(fields, "squares", columns)
    _terms(fields, "anchor", terms)
    _count("nobs", fields["nobs"], least=1)
    _count("rank", fields["rank"], most=terms)
    solution = Solution(
        params=params,
        slopes=_array(fields, "slopes", targets, terms),
        rss=_array(fields, "rss", targets),
        units=units,
        moments=moments,
        null=_optional_array(fields, "null", -1, terms),
        dependent=tuple(_terms(fields, "dependent", terms)),
        losses=tuple(_array(fields, "losses", -1).tolist()),
        error=math.nan,
        **_plain(fields, _SOLUTION),
    )
    if fields["inverse"] is not None:
        size = solution.rank + (not solution.shifted)
        solution.basis = np.array(_terms(fields, "basis", terms))
        if len(solution.basis) != size or not size:
            raise ValueError(f"basis has {len(solution.basis)} terms, but rank is {solution.rank}")
        solution.inverse = _array(fields, "inverse", size, size)
        solution.effects = _array(fields, "effects", targets, size)
    return solution


def _read_setting(fields: dict[str, Any], solution: Solution) -> Setting:
    targets, terms = solution.params.shape
    if not isinstance(fields["backend"], str | None):
        raise _bad_field("backend", fields["backend"])
    return Setting(
        feature_names=_names(fields, "feature_names", terms - 1),
        target_names=_names(fields, "target_names", targets),
        backend=fields["backend"],
        **_plain(fields, _SETTING),
    )


def _read_robust(fields: dict[str, Any], solution: Solution) -> Robust | None:
    kind = fields["cov_type"]
    if kind not in COV_TYPES:
        raise _bad_field("cov_type", kind)
    if kind == "classical":
        return None
    robust = fields["robust"]
    if not isinstance(robust, dict) or not isinstance(robust["groups"], list):
        raise _bad_field("robust", robust)
    if fields["version"] == 1:
        robust = robust | {"whitened": True, "variances": None, "covariance": None}
    targets, terms = solution.params.shape
    whitened = _plain(robust, {"whitened": bool})["whitened"]
    effects = 1 if solution.inverse is None else solution.rank
    size = effects if whitened else terms
    meat = _array(robust, "meat", targets, size, size)
    variances = _optional_array(robust, "variances", targets, terms)
    covariance = _optional_array(robust, "covariance", targets, terms, terms)
    if variances is not None and solution.inverse is None:
        raise ValueError("it has variances, but no inverse")
    groups = tuple(_count("groups", count, least=2) for count in robust["groups"])
    if not (robust["lags"] is None or type(robust["lags"]) is int):
        raise _bad_field("lags", robust["lags"])
    return Robust(kind, meat, groups, robust["lags"], whitened, variances, covariance)


def read(path: str | os.PathLike[str]) -> tuple[Solution, Setting, Robust | None]:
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
        return solution, _read_setting(fields, solution), _read_robust(fields, solution)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged fastols fit: {cause}") from None
