"""What a fit or an accumulator remembers of its call, as JSON."""

from typing import Any

from fastols._inputs.encoding.encoding_format import encoding_document, read_encoding
from fastols._inputs.schema import NamedKeys, Penalty, Picked, Schema
from fastols._json_fields import (
    Fields,
    bad_field,
    read_choice,
    read_field,
    read_names,
    read_optional_field,
    read_plain,
    read_terms,
)

_SINCE_VERSION_3: Fields = dict.fromkeys(["penalty", "picked", "counts_name", "keys"])
_SINCE_VERSION_3 |= {"selected": False, "counted": False}


def _penalty_document(penalty: Penalty | None) -> Fields | None:
    if penalty is None or penalty.ridge:
        return None
    return {
        "alpha": float(penalty.alpha),
        "l1_ratio": float(penalty.l1_ratio),
        "is_standardised": penalty.is_standardised,
    }


def _call_document(schema: Schema) -> Fields:
    return {
        "intercept": bool(schema.intercept),
        "ridge": schema.penalty.ridge if schema.penalty else 0.0,
        "missing": "drop" if schema.drops else "raise",
        "weighted": bool(schema.weighted),
        "one_target": bool(schema.one_target),
        "backend": schema.backend,
        "penalty": _penalty_document(schema.penalty),
        "counted": schema.is_counted,
        "counts_name": schema.counts_name,
        "keys": schema.named_keys,
        "selected": schema.is_selected,
        "picked": schema.picked
        and schema.picked._asdict() | {"places": list(schema.picked.places)},
    }


def _names_document(names: tuple[str, ...] | None) -> list[str] | None:
    return None if names is None else list(names)


def schema_document(schema: Schema) -> Fields:
    return {
        "feature_names": _names_document(schema.feature_names),
        "target_names": _names_document(schema.target_names),
        "weights_name": schema.weights_name,
        "call": _call_document(schema),
        "encoding": schema.encoding and encoding_document(schema.encoding),
    }


def _read_penalty(call: Fields) -> Penalty | None:
    if (penalty := read_optional_field(call, "penalty", dict)) is None:
        return Penalty.of_ridge(read_field(call, "ridge", float))
    kinds: dict[str, type] = {"alpha": float, "l1_ratio": float, "is_standardised": bool}
    return Penalty(**read_plain(penalty, kinds))


def _read_picked(call: Fields, features: int) -> Picked | None:
    if (picked := read_optional_field(call, "picked", dict)) is None:
        return None
    plain = read_plain(picked, {"width": int, "by_name": bool})
    places = read_terms(picked, "places", plain["width"])
    if len(places) != features:
        raise bad_field("places", places)
    return Picked(tuple(places), **plain)


def _is_key_name(name: Any) -> bool:
    return isinstance(name, str) or (isinstance(name, list) and all(map(_is_key_name, name)))


def _read_named_keys(call: Fields) -> NamedKeys | None:
    named = read_optional_field(call, "keys", dict)
    for label, names in (named or {}).items():
        if label not in ("clusters", "on", "unit") or not _is_key_name(names):
            raise bad_field("keys", named)
    return named


def read_schema(fields: Fields, targets: int, terms: int) -> Schema:
    call = _SINCE_VERSION_3 | read_field(fields, "call", dict)
    schema = Schema(
        feature_names=read_names(fields, "feature_names", terms - 1),
        target_names=read_names(fields, "target_names", targets),
        weights_name=read_optional_field(fields, "weights_name", str),
        intercept=read_field(call, "intercept", bool),
        penalty=_read_penalty(call),
        is_counted=read_field(call, "counted", bool),
        counts_name=read_optional_field(call, "counts_name", str),
        named_keys=_read_named_keys(call),
        is_selected=read_field(call, "selected", bool),
        picked=_read_picked(call, terms - 1),
        drops=read_choice(call, "missing", ("raise", "drop")) == "drop",
        weighted=read_field(call, "weighted", bool),
        one_target=read_field(call, "one_target", bool),
        backend=read_optional_field(call, "backend", str),
    )
    if schema.one_target and targets > 1:
        raise ValueError(f"one_target is true, but it has {targets} targets")
    if (saved := read_optional_field(fields, "encoding", dict)) is None:
        return schema
    has_constant = schema.intercept or fields.get("absorbed") is not None  # so dummies omit a base
    encoding = read_encoding(saved, has_constant, schema.feature_names)
    target_names = tuple(target.name for target in encoding.formula.targets)
    if len(encoding.names) != terms - 1 or target_names not in ((), schema.target_names):
        raise ValueError("its encoding does not give its features and targets")
    return schema._replace(encoding=encoding)
