"""A fit's encoding as JSON. Its expressions stay text, which only `parse_expression` reads."""

from collections import Counter
from typing import Any, get_args

import numpy as np

from fastols._formula.formulas import Coding, Constants, Formula, column_names_in
from fastols._formula.terms import Variable
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.keys.key_types import KeyType
from fastols._inputs.keys.levels import Key, Levels
from fastols._json_fields import (
    bad_field,
    read_array,
    read_choice,
    read_field,
    read_integers,
    read_objects,
    read_plain,
)

_KINDS = {"time": str, "duration": int, "other": str}


def _level_document(key: Key, label: str) -> dict[str, Any]:
    kind, value = key if isinstance(key, tuple) else ("value", key)
    return {"label": label, kind: value}


def key_type_document(key_type: KeyType) -> dict[str, bool]:
    return {} if key_type.has_zone is None else {"has_zone": key_type.has_zone}


def read_key_type(fields: Any) -> KeyType:
    return KeyType(has_zone=read_field(fields, "has_zone", bool) if "has_zone" in fields else None)


def _levels_document(levels: Levels) -> dict[str, Any]:
    """The fields from `declared` on are only an accumulator's."""
    fields: dict[str, Any] = {
        "levels": [_level_document(*level) for level in levels.labels.items()],
        **key_type_document(levels.key_type),
    }
    if levels.weights is not None:
        fields["weights"] = np.array([levels.weights[key] for key in levels.labels])
    if levels.declared is not None:
        fields["declared"] = [_level_document(key, "") for key in levels.declared]
        fields["can_grow"] = levels.can_grow
    if levels.text_rows is not None:
        fields["text_rows"] = [levels.text_rows[key] for key in levels.labels]
    return fields


def _variable_document(variable: Variable, levels: Levels | None) -> dict[str, Any]:
    of_levels = {"levels": None} if levels is None else _levels_document(levels)
    return {"name": variable.name, "is_column": variable.is_column, **of_levels}


def encoding_document(encoding: Encoding) -> dict[str, Any]:
    formula = encoding.formula
    variables = formula.variables
    constants = dict(formula.constants)
    return {
        "formula": formula.text,
        "targets": [_variable_document(target, None) for target in formula.targets],
        "variables": [_variable_document(each, encoding.levels.get(each)) for each in variables],
        "terms": [list(map(variables.index, term)) for term in formula.terms],
        "coding": formula.coding,
        "constants": {call.text: np.array(constants[call.text]) for call in formula.fitted_calls},
    }


def _read_key(level: dict[str, Any]) -> Key:
    for kind, value_type in _KINDS.items():
        if type(level.get(kind)) is value_type:
            return kind, level[kind]
    if not isinstance(level["value"], str | int | float):
        raise bad_field("levels", level)
    return level["value"]


def read_variable(fields: Any) -> Variable:
    variable = Variable(**read_plain(fields, {"name": str, "is_column": bool}))
    column_names_in([variable])  # raises unless it is an expression that a formula may have
    return variable


def _read_levels(fields: Any) -> Levels:
    listed = fields["levels"]
    labels = {_read_key(level): read_plain(level, {"label": str})["label"] for level in listed}
    levels = Levels(labels, read_key_type(fields))
    if "weights" in fields:
        weights = read_array(fields, "weights", len(labels)).tolist()
        levels = levels._replace(weights=dict(zip(labels, weights, strict=True)))
    if "declared" in fields:
        declared = tuple(map(_read_key, read_objects(fields, "declared")))
        levels = levels._replace(declared=declared, can_grow=read_field(fields, "can_grow", bool))
    if "text_rows" in fields:
        rows = read_integers(fields, "text_rows", np.dtype(int)).tolist()
        levels = levels._replace(text_rows=Counter(dict(zip(labels, rows, strict=True))))
    return levels


def _read_constants(fields: Any, formula: Formula) -> Constants:
    return tuple(
        (text, tuple(read_array(read_field(fields, "constants", dict), text, each.size).tolist()))
        for each, _, text, _ in formula.fitted_calls
    )


def read_encoding(fields: Any, intercept: bool, names: tuple[str, ...] | None) -> Encoding:
    """Rebuild an encoding from its JSON fields. It must give exactly the feature `names`."""
    try:
        variables = dict(enumerate(map(read_variable, fields["variables"])))
        levels = {
            variable: _read_levels(each)
            for variable, each in zip(variables.values(), fields["variables"], strict=True)
            if each["levels"] is not None
        }
        terms = tuple(tuple(variables[place] for place in term) for term in fields["terms"])
        targets = tuple(map(read_variable, fields["targets"]))
    except AttributeError:
        raise bad_field("encoding", fields) from None
    if not isinstance(fields["formula"], str | None) or not all(terms):
        raise bad_field("encoding", fields)
    coding: Any = read_choice({"coding": "spanning"} | fields, "coding", get_args(Coding))
    formula = Formula(fields["formula"], targets, terms, intercept, coding=coding)
    encoding = Encoding(formula._replace(constants=_read_constants(fields, formula)), levels)
    encoding.require_few_columns()
    if encoding.names != (names or ()):
        raise ValueError("its encoding does not give its features")
    return encoding
