"""Levels that no fitted row had, and the average of the other levels' effects for them."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._formula.terms import Variable
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.keys.levels import Key

Unseen = Literal["raise", "nan", "average"]

AVERAGE: Key = ("average", "")  # the level that every unseen one becomes


def checked_unseen(unseen: Any) -> Unseen | None:
    if unseen is not None and (not isinstance(unseen, str) or unseen not in get_args(Unseen)):
        raise ValueError(f"unseen must be 'raise', 'nan' or 'average', not {unseen!r}")
    return unseen  # type: ignore[return-value]


def lacks_level_weights() -> ValueError:
    return ValueError(
        'unseen="average" needs the weight of each level, which a fit that was saved before format '
        "version 3 lacks. Fit it again"
    )


def set_to_average(
    encoding: Encoding,
    variable: Variable,
    shares: dict[Key, float],
    scaling: Scaling,
    slopes: np.ndarray,
) -> None:
    """Give each level that has no share the mean of the others' slopes, in every interaction.

    `slopes` is (fits, terms), on the encoding's columns. A base with no column has the slope 0.
    """
    first = 1
    for interaction in encoding.interactions:
        variables = encoding.slowest_first(interaction)
        coded = {v: encoding.coded_levels(interaction, v) for v in variables}
        shape = list(map(len, coded.values()))
        grid = first + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        first += grid.size
        if variable in variables and grid.size:
            own = np.array([shares.get(key, 0.0) for key in coded[variable]])
            columns = np.moveaxis(grid, variables.index(variable), -1).reshape(-1, len(own))
            means = (slopes[:, columns] * scaling.scales[columns] * own).sum(axis=-1)
            unseen = columns[:, [key not in shares for key in coded[variable]]]
            gains = means[..., None] / scaling.scales[unseen] - slopes[:, unseen]
            slopes[:, unseen] += gains
            slopes[:, 0] += (gains * scaling.shifts[unseen]).sum(axis=(1, 2))


class Coefficients(NamedTuple):
    """All that predicts from raw rows."""

    encoding: Encoding | None
    scaling: Scaling
    slopes: np.ndarray  # (targets, terms)

    def with_average_level(self) -> "Coefficients":
        """The same predictions, where each categorical variable also has the level AVERAGE."""
        old = self.encoding
        if old is None or not old.levels:
            return self
        if any(levels.weights is None for levels in old.levels.values()):
            raise lacks_level_weights()
        levels = {
            v: each._replace(labels=each.labels | {AVERAGE: ""}) for v, each in old.levels.items()
        }
        encoding = replace(old, levels=levels)
        targets, terms = self.slopes.shape
        wider = 1 + len(encoding.columns)
        places = np.r_[0, np.add(old.places_in(encoding), 1), wider : wider + targets].astype(int)
        length = wider + targets + SPARE_COLUMNS
        scaling = Scaling(scales=np.ones(length), shifts=length, roundoff=length)
        scaling.scales[places] = self.scaling.scales[: len(places)]
        scaling.shifts[places] = self.scaling.shifts[: len(places)]
        slopes = np.zeros((targets, wider))
        slopes[:, places[:terms]] = self.slopes
        for variable, each in old.levels.items():
            set_to_average(encoding, variable, each.shares(), scaling, slopes)
        return Coefficients(encoding, scaling, slopes)
