"""Choices that matter only together, and that seeds seldom draw together."""

import pytest

from tests.differential.cases import Case
from tests.differential.judge import faults_of

_DROPPED = {"effects": "one factor", "features": "outlier", "weights": "uneven", "missing": "drop"}
RARE = [
    _DROPPED | {"cov": "HC2"},
    _DROPPED | {"cov": "HC3"},
    {"effects": "in clusters", "cov": "two-way", "targets": 2},
    {"effects": "around clusters", "cov": "cluster"},
]


@pytest.mark.parametrize("choices", RARE, ids=lambda choices: "-".join(map(str, choices.values())))
@pytest.mark.parametrize("entry", ["ols", "stream", "dask frame"])
def test_rare_combinations(entry, choices):
    for number in range(2):  # the next has an outlier of 1e9, past what absorbed effects promise
        assert not faults_of(Case(number, entry, **choices))
