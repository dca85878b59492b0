"""The terms of one model, as columns of the summaries, and the model of any few of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastols._core.solving.problem import Problem
from fastols._formula.formulas import Coding, Formula, formula_text
from fastols._formula.interactions import Interaction, interactions_of
from fastols._formula.terms import Variable
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.encoding.unseen import set_to_average
from fastols._inputs.schema import Picked, Schema

Chosen = Sequence[int]  # the places of some of a model's terms, in rising order

_LEAST_SHARE = 1e-14  # of the weight; a level with less is lost in rounding


class ModelTerms(ABC):
    """Columns are given by their numbers in the summaries, where the intercept is 0."""

    given_text: str | None = None  # the formula, as the user wrote it

    def __init__(self, schema: Schema, count: int) -> None:
        self.schema = schema
        self.count = count

    def __len__(self) -> int:
        return self.count

    def columns(self, chosen: Chosen, coding: Coding = "contrasts") -> np.ndarray:
        """The columns of the model that has these terms."""
        return np.asarray(chosen, int) + 1

    @cached_property
    def spans(self) -> list[np.ndarray]:
        """For each term, columns that span it whatever other terms there are."""
        return [self.columns([term], "every level") for term in range(self.count)]

    @property
    def widths(self) -> np.ndarray:
        """The lengths of the `spans`."""
        return np.ones(self.count, int)

    @property
    def parts(self) -> list[list[int]]:
        """For each term, the others that it contains, as a:b does a."""
        return [[] for _ in range(self.count)]

    @property
    def is_numeric(self) -> np.ndarray | bool:
        """Flags the columns of the `spans` that are not just dummies."""
        return True

    def average_unseen(self, problem: Problem, slopes: np.ndarray) -> None:  # noqa: B027
        """Give each level that the problem's rows lack the weighted mean of the others' slopes."""

    @abstractmethod
    def text(self, chosen: Chosen) -> str:
        """The formula of the model that has these terms."""

    @abstractmethod
    def schema_of(self, chosen: Chosen, coding: Coding = "contrasts") -> Schema: ...


class _Columns(ModelTerms):
    """Each column of numbers is a term."""

    def _names(self, chosen: Chosen) -> tuple[str, ...]:
        names = self.schema.feature_names
        return tuple(names[j] if names else f"x{j}" for j in chosen)

    def text(self, chosen: Chosen) -> str:
        (target,) = self.schema.targets(1)
        terms = [(Variable(name),) for name in self._names(chosen)]
        return formula_text(Variable(target), terms, self.schema.intercept)

    def schema_of(self, chosen: Chosen, coding: Coding = "contrasts") -> Schema:
        if len(chosen) == self.count:
            return self.schema
        picked = Picked(tuple(map(int, chosen)), self.count, self.schema.feature_names is not None)
        return self.schema._replace(feature_names=self._names(chosen) or None, picked=picked)


class _FormulaTerms(ModelTerms):
    def __init__(self, schema: Schema, formula: Formula) -> None:
        super().__init__(schema._replace(intercept=formula.intercept), len(formula.terms))
        assert schema.encoding is not None
        self._whole = schema.encoding
        self._formula = formula
        self.given_text = formula.text
        self._numbers = {column.identity: j for j, column in enumerate(self._whole.columns, 1)}
        self._found: dict[Interaction, list[int]] = {}

    def _columns_of(self, interaction: Interaction) -> list[int]:
        if interaction not in self._found:
            columns = self._whole.columns_of(interaction)
            self._found[interaction] = [self._numbers[column.identity] for column in columns]
        return self._found[interaction]

    def columns(self, chosen: Chosen, coding: Coding = "contrasts") -> np.ndarray:
        terms = tuple(self._formula.terms[j] for j in chosen)
        splitting = self._whole.splitting
        interactions = interactions_of(terms, self._formula.intercept, splitting, coding)
        return np.array([j for each in interactions for j in self._columns_of(each)], int)

    @property
    def widths(self) -> np.ndarray:
        return np.array(list(map(len, self.spans)), int)

    @property
    def parts(self) -> list[list[int]]:
        terms = list(map(frozenset, self._formula.terms))
        return [
            [j for j, part in enumerate(terms) if part < term] if len(term) > 1 else []
            for term in terms
        ]

    @property
    def is_numeric(self) -> np.ndarray:
        levels = self._whole.levels
        return np.repeat(
            [not levels.keys() >= set(term) for term in self._formula.terms], self.widths
        )

    def average_unseen(self, problem: Problem, slopes: np.ndarray) -> None:
        scaling = problem.scaling
        for variable, levels in self._whole.levels.items():
            own = self._columns_of(Interaction((variable,), (variable,), frozenset()))
            means = (scaling.shifts[own] + problem.moments.offsets[own]) / scaling.scales[own]
            pairs = zip(levels.labels, means.tolist(), strict=True)
            shares = {key: share for key, share in pairs if share >= _LEAST_SHARE}
            if len(shares) < len(own):
                set_to_average(self._whole, variable, shares, scaling, slopes)

    def text(self, chosen: Chosen) -> str:
        formula = self._formula
        (target,) = formula.targets or map(Variable, self.schema.targets(1))
        return formula_text(target, [formula.terms[j] for j in chosen], formula.intercept)

    def schema_of(self, chosen: Chosen, coding: Coding = "contrasts") -> Schema:
        text = self._formula.text
        formula = self._formula._replace(
            text=self.text(chosen) if text and len(chosen) < self.count else text,
            terms=tuple(self._formula.terms[j] for j in chosen),
            coding=coding,
        )
        used = set(formula.variables)
        levels = {v: levels for v, levels in self._whole.levels.items() if v in used}
        encoding = Encoding(formula, levels)
        return self.schema._replace(feature_names=encoding.names or None, encoding=encoding)


def models_in(schema: Schema, features: int) -> list[ModelTerms]:
    """The models whose columns were summarised together under this schema."""
    if schema.encoding is None:
        return [_Columns(schema, features)]
    formula = schema.encoding.formula
    return [_FormulaTerms(schema, each) for each in formula.alternatives or [formula]]
