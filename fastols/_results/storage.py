"""Fits as JSON. docs/saving.md describes the format, and every change to it needs a new version."""

import json
import math
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from fastols._inference.robust import COV_TYPES, Robust
from fastols._inputs.table import Setting
from fastols._kernels.blocks import SCALE, SHIFT, SPARE_UNITS
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._solvers.solution import Solution

FORMAT, VERSION = "fastols.fit", 1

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
        "robust": robust
        and {"meat": _encode(robust.meat), "groups": robust.groups, "lags": robust.lags},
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
    array = np.array(fields[name], dtype=object).astype(np.float64)
    if not array.size and 0 in shape:
        return np.empty(shape)
    if array.ndim != len(shape) or any(
        want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}")
    return array


def _plain(fields: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
    for name, kind in kinds.items():
        if type(fields[name]) not in ((int, float) if kind is float else (kind,)):
            raise ValueError(f"{name} is {fields[name]!r}")
    return {name: fields[name] for name in kinds}


def _terms(fields: dict[str, Any], name: str, terms: int) -> list[int]:
    listed = fields[name] if isinstance(fields[name], list) else [fields[name]]
    if not all(type(j) is int and 0 <= j < terms for j in listed):
        raise ValueError(f"{name} names a term that the fit does not have")
    return listed


def _names(fields: dict[str, Any], name: str, count: int) -> tuple[str, ...] | None:
    if fields[name] is not None and len(fields[name]) != count:
        raise ValueError(f"{name} does not have {count} entries")
    return None if fields[name] is None else tuple(map(str, fields[name]))


def _parts(fields: dict[str, Any]) -> tuple[Solution, Setting, Robust | None]:
    params = _array(fields, "params", -1, -1)
    (k, terms), q = params.shape, sum(params.shape)
    units, moments = np.zeros((3, q + SPARE_UNITS)), np.zeros((3, q))
    units[SCALE, :q], units[SHIFT, :q] = _array(fields, "scales", q), _array(fields, "shifts", q)
    moments[OFFSET], moments[CENTRED] = _array(fields, "offsets", q), _array(fields, "squares", q)
    _terms(fields, "anchor", terms)
    s = Solution(
        params=params, slopes=_array(fields, "slopes", k, terms), rss=_array(fields, "rss", k),
        units=units, moments=moments, dependent=tuple(_terms(fields, "dependent", terms)),
        losses=tuple(_array(fields, "losses", -1).tolist()), error=math.nan,
        **_plain(fields, _SOLUTION),
    )  # fmt: skip
    if fields["inverse"] is not None:
        s.basis = np.array(_terms(fields, "basis", terms))
        size = s.rank + (not s.shifted)
        _array(fields, "basis", size)
        s.inverse, s.effects = (
            _array(fields, "inverse", size, size),
            _array(fields, "effects", k, size),
        )
    s.null = None if fields["null"] is None else _array(fields, "null", -1, terms)
    names = _names(fields, "feature_names", terms - 1), _names(fields, "target_names", k)
    setting = Setting(*names, backend=fields["backend"], **_plain(fields, _SETTING))
    if fields["cov_type"] not in COV_TYPES:
        raise ValueError(f"cov_type is {fields['cov_type']!r}")
    if fields["cov_type"] == "classical":
        return s, setting, None
    robust, size = fields["robust"], 1 if s.inverse is None else s.rank
    meat = _array(robust, "meat", k, size, size)
    return (
        s,
        setting,
        Robust(fields["cov_type"], meat, tuple(map(int, robust["groups"])), robust["lags"]),
    )


def read(path: str | os.PathLike[str]) -> tuple[Solution, Setting, Robust | None]:
    try:
        fields = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is truncated, or is not a saved fastols fit: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved fastols fit")
    if fields.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {fields.get('version')!r}, and this fastols reads version "
            f"{VERSION}. A newer file needs a newer fastols"
        )
    try:
        return _parts(fields)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged fastols fit: {cause}") from None
