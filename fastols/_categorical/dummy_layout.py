"""Where a table's numeric columns and dummies are, as terms and as slots (see `slots.py`)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastols._categorical.slots import DummySets
from fastols._core.passes.running import Result, run_pass
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.tables.arrays import Source
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import Table
from fastols._inputs.keys.codes import present_codes
from fastols._jit.memory import address_of_array


class Side:
    """The table of the columns that are read in blocks: the numbers, and any dummy with a shift."""

    def __init__(self, whole: Table, parts: list[Source | Dummies], terms: list[int]) -> None:
        assert whole.X is not None
        X = replace(side_by_side(parts, whole.X.rows), missing=whole.X.missing, parts=None)
        table = Table(X, whole.y, whole.weights, whole.drops, whole.labels)
        self.table = table.between(whole.view.start, whole.view.stop)
        self.columns = np.array([0, *terms, *range(whole.terms, whole.columns)])  # within `whole`
        self.terms = self.columns[: table.terms]

    def scaling_within(self, whole: Scaling) -> Scaling:
        scaling = plain_scaling(self.table.view)
        scaling.scales[: len(self.columns)] = whole.scales[self.columns]
        scaling.shifts[: len(self.columns)] = whole.shifts[self.columns]
        return scaling


class DummyLayout:
    def __init__(self, table: Table) -> None:
        self.table = table
        assert table.X is not None
        assert table.X.parts is not None
        self.dummies: dict[int, Dummies] = {}  # keyed by first term, as is `_numbers`
        self._numbers: dict[int, Source] = {}
        term = 1
        for part in table.X.parts:
            if isinstance(part, Dummies):
                self.dummies[term] = part
            else:
                self._numbers[term] = part
            term += part.width
        sets = self.dummies.values()
        self.sets = DummySets(
            codes=np.array([address_of_array(each.codes) for each in sets]),
            multipliers=np.array([each.multipliers_address for each in sets]),
            starts=np.cumsum([0, *(each.width + 1 for each in sets)]),
        )
        self.dummy_terms = np.concatenate(
            [np.arange(first, first + each.width) for first, each in self.dummies.items()]
        )
        self.slots = int(self.sets.starts[-1])
        self.dummy_slots = np.delete(np.arange(self.slots), self.sets.starts[:-1])
        self.plain_side = self.side_with([])

    @cached_property
    def is_empty(self) -> np.ndarray:
        """Flags the table's columns that are dummies which no row has."""
        flags = np.zeros(self.table.columns, bool)
        present = [present_codes(each.codes, each.width + 1)[1:] for each in self.dummies.values()]
        flags[self.dummy_terms] = ~np.concatenate(present)
        return flags

    def side_with(self, shifted: list[int]) -> Side:
        parts: list[Source | Dummies] = list(self._numbers.values())
        terms = [first + j for first, each in self._numbers.items() for j in range(each.width)]
        for term in shifted:
            first = max(first for first in self.dummies if first <= term)
            parts.append(self.dummies[first].column(term - first))
        return Side(self.table, parts, terms + shifted)

    def side_for(self, scaling: Scaling) -> Side | None:
        """The side that includes each shifted dummy, or None if any dummy has a scale.

        Only a dummy that nearly all rows have gets a shift.
        """
        if (scaling.scales[self.dummy_terms] != 1).any():
            return None
        shifted = self.dummy_terms[scaling.shifts[self.dummy_terms] != 0].tolist()
        return self.side_with(shifted) if shifted else self.plain_side

    def by_slot(self, side: Side, by_term: np.ndarray) -> np.ndarray:
        """Rearrange coefficients from terms to slots, with 0 for the dummies that the side has."""
        by_term = by_term.copy()
        by_term[:, side.terms] = 0
        out = np.zeros((len(by_term), self.slots))
        out[:, self.dummy_slots] = by_term[:, self.dummy_terms]
        return out

    def slot_terms(self, side: Side) -> np.ndarray:
        """Each slot's term; 0 if it has none, or if the side has it."""
        return self.by_slot(side, np.arange(self.table.terms)[None])[0].astype(np.int64)

    def run(
        self, side: Side, add: Callable, empty: Result, merge: Callable, *inputs: Any
    ) -> Result:
        sets = len(self.dummies)
        width = side.table.columns + sets * (sets + 3)  # a level costs as much as a few numbers
        least = 32 * len(empty.words) // width
        rows = side.table.view
        return run_pass(
            side.table, rows, add, empty, merge, self.sets, *inputs, least=least, width=width
        )

    def by_term(self, side: Side, of_side: np.ndarray, of_slots: np.ndarray) -> np.ndarray:
        """Merge sums for the side's terms and for the slots into one array, with terms last."""
        out = np.empty((*of_side.shape[:-1], self.table.terms))
        out[..., self.dummy_terms] = of_slots[..., self.dummy_slots]
        out[..., side.terms] = of_side
        return out
