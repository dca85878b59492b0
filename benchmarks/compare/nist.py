"""Correct digits on NIST's certified linear regressions."""

import os
import re
from pathlib import Path

import numpy as np

from benchmarks.compare.cases import Case, Data
from benchmarks.compare.race import attempt, contestants
from benchmarks.compare.references import correct_digits
from tests import exact

SETS = ("Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Filip")
SETS += tuple(f"Wampler{k}" for k in range(1, 6))
EXACT = "exact solution of the stored floats"
_HEADER_LINES = 60


def _load(path):
    """A set's data, and its certified parameters."""
    lines = path.read_text().splitlines()
    certified = dict(re.findall(r"^\s*B(\d+)\s+(\S+)", "\n".join(lines[:_HEADER_LINES]), re.M))
    table, intercept = np.loadtxt(lines[_HEADER_LINES:]), "0" in certified
    y, X = table[:, 0].copy(), table[:, 1:].copy()
    if X.shape[1] == 1:
        X = np.column_stack([X[:, 0] ** j for j in range(1, len(certified) - intercept + 1)])
    data = Data(Case("ols", *X.shape, intercept=intercept), (X, y))
    return data, [np.longdouble(value) for value in certified.values()]


def _exact(data):
    answer = exact.solve(data.X, data.y, intercept=data.case.intercept)
    return np.append(answer.intercept, answer.coef)


def _worst_digits(params, certified):
    return min(map(correct_digits, params[-len(certified) :], certified))


def _by_default(list_ways):
    way = list_ways()[0]
    return np.array(way.read(way.call()), float)


def measure():
    """Each contestant's digits by set, None where it gave no answer; None without the files."""
    folder = os.environ.get("FASTOLS_REFERENCE_DATA")
    if not folder or not Path(folder, "nist").is_dir():
        print("NIST is skipped: FASTOLS_REFERENCE_DATA names no folder with nist/ in it")
        return None
    digits = {}
    for name in SETS:
        data, certified = _load(Path(folder, "nist", f"{name}.dat"))
        answers = {EXACT: _exact(data)}
        for contestant, list_ways in contestants(data):
            answers[contestant] = attempt(lambda ways=list_ways: _by_default(ways))[0]
        for contestant, params in answers.items():
            score = None if params is None else _worst_digits(params, certified)
            digits.setdefault(contestant, {})[name] = score
    return digits
