"""The mean effect of a column on the predictions, as a combination of the coefficients."""

from typing import NamedTuple

import numpy as np

from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.dummies import Dummies
from fastols._core.tables.table import Table
from fastols._formula.expressions import columns_in, has_jump, varies_smoothly
from fastols._formula.formulas import column_names_in
from fastols._formula.interactions import Interaction
from fastols._formula.terms import Variable
from fastols._inference.term_names import Names
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.encoding.raw_rows import RawRows
from fastols._inputs.keys.levels import Key


class Groups(NamedTuple):
    """The rows to average over."""

    codes: np.ndarray  # each row's group; any for a row that is left out
    shares: np.ndarray  # each row's part of its group's weight
    size: int  # the number of groups

    def _sums(self, codes: np.ndarray, values: np.ndarray | None, size: int) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            parts = self.shares if values is None else self.shares * values
        return np.bincount(codes, np.where(self.shares > 0, parts, 0.0), size)

    def _means_of(self, part: Source | Dummies) -> np.ndarray:
        if isinstance(part, Source):
            columns = Table(None, part).values()[1:]
            return np.transpose([self._sums(self.codes, each, self.size) for each in columns])
        width = 1 + part.width
        sums = self._sums(self.codes * width + part.codes, part.multipliers, self.size * width)
        return sums.reshape(self.size, width)[:, 1:]

    def means(self, rows: RawRows, encoding: Encoding, interaction: Interaction) -> np.ndarray:
        """(groups, columns): the means of an interaction's columns."""
        if not interaction.variables:
            return np.ones((self.size, 1))
        parts = map(self._means_of, rows.parts(encoding, interaction))
        return np.hstack([np.empty((self.size, 0)), *parts])


def _slope(rows: RawRows, encoding: Encoding, name: str, groups: Groups) -> np.ndarray:
    """(groups, features): the mean derivative of each feature, by the product rule."""
    derivatives = {}
    for variable in rows.numbers:
        if varies_smoothly(variable.expression.root, name):
            derivatives[variable] = rows.frame.derivatives(variable, name, groups.shares > 0)
    if not derivatives:
        raise ValueError(
            f"{name!r} enters the formula only through steps or computed levels, so it has no "
            "slope. Look at those terms' own estimates, or add what they compute as a column"
        )
    blocks = []
    for interaction in encoding.interactions:
        block = np.zeros((groups.size, len(encoding.columns_of(interaction))))
        for variable in filter(derivatives.__contains__, interaction.variables):
            changed = rows.with_numbers(variable, derivatives[variable])
            block += groups.means(changed, encoding, interaction)
        blocks.append(block)
    return np.hstack(blocks)


def _is_switch(rows: RawRows, users: list[Variable], name: str) -> bool:
    """Whether a column holds only 0 and 1, and its derivative would miss some of that change."""
    if all(each.is_column for each in users):
        return False
    column = rows.frame.as_categories(Variable(name))
    if len(column.is_null) > 3:  # more than 0, 1 and a null
        return False
    values = column.values_at(~column.is_null)
    jumps = any(has_jump(each.expression.root, name) for each in users)
    return all(value in (0, 1) and (jumps or isinstance(value, bool)) for value in values)


def _means_at(
    rows: RawRows, encoding: Encoding, name: str, value: int, groups: Groups
) -> np.ndarray:
    """(groups, features): the features' means, with every row's column `name` set to the value."""
    columns = rows.frame.columns | {name: np.full(rows.frame.rows, value)}
    changed = RawRows.like_fitted(encoding, columns, drops=True)
    changed.note_unseen(encoding, from_array(groups.shares, "weights"), "raise", "")
    return np.hstack([groups.means(changed, encoding, each) for each in encoding.interactions])


def _contrasts(
    rows: RawRows, encoding: Encoding, variable: Variable, groups: Groups
) -> dict[str, np.ndarray]:
    """For each level, (groups, features): the features' means at that level less at the base."""
    labels = encoding.labels_of(variable)
    bases = encoding.bases(variable)
    means = np.zeros((groups.size, len(encoding.columns)))
    places: dict[Key | None, list[int]] = {key: [] for key in labels}
    first = 0
    for interaction in encoding.interactions:
        columns = encoding.columns_of(interaction)
        if variable in interaction.variables:
            at = interaction.variables.index(variable)
            others = interaction._replace(variables=_without(interaction.variables, at))
            levels = (column.levels for column in encoding.columns_of(others))
            by_levels = dict(zip(levels, groups.means(rows, encoding, others).T, strict=True))
            for j, column in enumerate(columns, first):
                means[:, j] = by_levels[_without(column.levels, at)]
                places[column.levels[at]].append(j)
        first += len(columns)
    name = variable.expression.bare_column
    contrasts = {}
    for key in (key for key in labels if key not in bases):
        signs = np.zeros(first)
        signs[places[key]] = 1
        signs[places[bases[0]]] = -1
        contrasts[f"{name}[{labels[key]}] - {name}[{labels[bases[0]]}]"] = means * signs
    return contrasts


def _without(items: tuple, place: int) -> tuple:
    return items[:place] + items[place + 1 :]


def mean_effects(
    rows: RawRows, encoding: Encoding, name: str, groups: Groups
) -> dict[str, np.ndarray]:
    """A column's effects by their names, each as (groups, features) multipliers of the slopes."""
    variables = encoding.formula.variables
    known = column_names_in(variables)
    name = known[Names(known, kind="column").place(name)]
    users = [each for each in variables if name in columns_in(each.expression.root)]
    if not any(each in encoding.levels and each.expression.bare_column for each in users):
        if not _is_switch(rows, users, name):
            return {name: _slope(rows, encoding, name, groups)}
        off, on = (_means_at(rows, encoding, name, value, groups) for value in (0, 1))
        return {f"{name}[1] - {name}[0]": on - off}
    if len(users) > 1:
        raise ValueError(
            f"{name!r} enters the formula as both {users[0].name} and {users[1].name}. For the "
            "effects of its levels, write it the same way in every term"
        )
    return _contrasts(rows, encoding, users[0], groups)
