"""A fit's robust covariance as JSON."""

from dataclasses import asdict

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._covariance.cov_types import COV_TYPES, checked_cov_type
from fastols._covariance.covariance import Robust
from fastols._covariance.regression import Regression
from fastols._json_fields import (
    Fields,
    bad_field,
    checked_count,
    read_array,
    read_choice,
    read_field,
    read_integers,
    read_names,
    read_objects,
    read_optional_array,
    read_optional_field,
)


def robust_document(robust: Robust) -> Fields:
    return {
        "cov_type": robust.cov_type.name,
        "n_clusters": list(robust.cluster_counts),
        "keys": list(robust.cov_type.keys),
        "lags": None,
        **asdict(robust.cov_type),
        "meat": robust.meat,
        "meat_of": "effects" if robust.is_whitened else "scores",
        "variances": robust.variances,
        "covariance": robust.covariance,
        "repaired": list(robust.is_repaired),
        "lost": robust.lost,
        "by_key": list(map(robust_document, robust.one_way)),
    }


def read_robust(robust: Fields, solution: Solution) -> Robust:
    targets, terms = solution.params.shape
    name = read_choice(robust, "cov_type", COV_TYPES[1:])
    counts = read_field(robust, "n_clusters", list)
    is_whitened = read_choice(robust, "meat_of", ("effects", "scores")) == "effects"
    bread = Regression.of(solution).bread
    rank = bread.size if bread else 1
    size = rank if is_whitened else terms
    variances = read_optional_array(robust, "variances", targets, terms)
    lost = read_optional_array({"lost": None} | robust, "lost", -1, rank)
    if bread is None and not (variances is None and lost is None):
        raise ValueError("it has variances, but no qr")
    repaired = read_integers({"repaired": []} | robust, "repaired", np.dtype(bool))
    if len(repaired) not in (0, targets):
        raise bad_field("repaired", robust["repaired"])
    one_way = read_objects({"by_key": []} | robust, "by_key")
    counts_alone = [each["n_clusters"] for each in one_way]
    if one_way and (len(counts) < 2 or counts_alone != [[count] for count in counts]):
        raise ValueError("by_key does not have an entry for each of several cluster keys")
    keys = read_names({"keys": ["clusters"] * bool(counts)} | robust, "keys", None) or ()
    if bool(counts) != (len(keys) == 1) or not set(keys) <= {"clusters", "on", "unit"}:
        raise bad_field("keys", keys)
    lags = read_optional_field(robust, "lags", int)
    cov_type = checked_cov_type(name, lags, **dict.fromkeys(keys, True))
    assert cov_type is not None
    return Robust(
        cov_type=cov_type,
        meat=read_array(robust, "meat", targets, size, size),
        cluster_counts=tuple(checked_count("n_clusters", count, least=2) for count in counts),
        is_whitened=is_whitened,
        variances=variances,
        covariance=read_optional_array(robust, "covariance", targets, terms, terms),
        is_repaired=tuple(repaired.tolist()),
        lost=lost,
        one_way=tuple(read_robust(each, solution) for each in one_way),
    )
