"""A fit's absorbed effects as JSON."""

from itertools import combinations

import numpy as np

from fastols._effects.components import Components, most_components
from fastols._effects.fitted_effects import Effects, FactorEffects
from fastols._inputs.encoding.encoding_format import key_type_document, read_key_type, read_variable
from fastols._inputs.keys.key_format import keys_document, read_saved_keys
from fastols._inputs.keys.key_sets import KeySet
from fastols._json_fields import (
    Fields,
    bad_field,
    checked_count,
    read_array,
    read_field,
    read_integers,
    read_objects,
    read_optional_array,
)


def _factor_document(factor: FactorEffects) -> Fields:
    columns = zip(factor.term, factor.levels.parts, factor.levels.types, strict=True)
    return {
        "columns": [
            variable._asdict() | keys_document(keys) | key_type_document(key_type)
            for variable, keys, key_type in columns
        ],
        "effects": factor.values.T,
        "weights": factor.weights,
    }


def _pair_document(pair: Components) -> Fields:
    first, second = pair.labels or (None, None)
    return {"components": int(pair.size), "first": first, "second": second}


def effects_document(effects: Effects) -> Fields:
    return {
        "factors": list(map(_factor_document, effects.factors)),
        "pairs": list(map(_pair_document, effects.pairs)),
        "rank": int(effects.rank),
        "origins": effects.origins,
        "r2": effects.r2,
        "n_dropped": int(effects.dropped),
        "n_singletons": int(effects.singletons),
    }


def _read_factor(fields: Fields, targets: int) -> FactorEffects:
    columns = read_objects(fields, "columns")
    parts = list(map(read_saved_keys, columns))
    if len(set(map(len, parts))) != 1:
        raise ValueError("a factor has no columns, or they differ in length")
    return FactorEffects(
        term=tuple(map(read_variable, columns)),
        levels=KeySet(*parts, types=tuple(map(read_key_type, columns))),
        values=read_array(fields, "effects", targets, len(parts[0])).T,
        weights=read_optional_array({"weights": None} | fields, "weights", len(parts[0])),
    )


def _read_pair(fields: Fields, pair: tuple[int, int], sizes: list[int]) -> Components:
    count = checked_count("components", fields["components"], least=1)
    if count == 1 and fields["first"] is fields["second"] is None:
        return Components(pair, count, None)
    first = read_integers(fields, "first", np.dtype(np.int32))
    second = read_integers(fields, "second", np.dtype(np.int32))
    labels = np.unique(first)
    has_sizes = [len(first), len(second), len(labels)] == [sizes[pair[0]], sizes[pair[1]], count]
    if not (has_sizes and np.array_equal(labels, np.unique(second))):
        raise ValueError("a pair's components do not match its factors")
    return Components(pair, count, (first, second))


def _read_rank(fields: Fields, sizes: list[int], pairs: tuple[Components, ...]) -> int:
    """The effects' degrees of freedom. Version 2 counted them in the factors' order, unsaved."""
    if "rank" in fields:
        return checked_count("rank", fields["rank"], least=max(sizes), most=sum(sizes))
    return sum(sizes) - sum(most_components(pairs, k).size for k in range(1, len(sizes)))


def read_effects(fields: Fields, targets: int, terms: int) -> Effects:
    factors = tuple(_read_factor(each, targets) for each in read_objects(fields, "factors"))
    if not factors:
        raise bad_field("factors", [])
    sizes = [len(factor.levels) for factor in factors]
    saved = read_objects(fields, "pairs")
    if 2 * len(saved) != len(factors) * (len(factors) - 1):
        raise ValueError("pairs does not have an entry for each two factors")
    numbered = zip(saved, combinations(range(len(factors)), 2), strict=True)
    pairs = tuple(_read_pair(each, pair, sizes) for each, pair in numbered)
    return Effects(
        factors=factors,
        pairs=pairs,
        rank=_read_rank(fields, sizes, pairs),
        origins=read_array(fields, "origins", terms - 1 + targets),
        r2=read_array(fields, "r2", targets),
        dropped=read_field(fields, "n_dropped", int),
        singletons=read_field(fields, "n_singletons", int),
    )
