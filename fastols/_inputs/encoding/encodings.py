"""An encoding: the columns of X that a formula has, given the levels of the fitted rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any, NamedTuple

from fastols._formula.formulas import Coding, Formula
from fastols._formula.interactions import Interaction, interactions_of
from fastols._formula.terms import Term, Variable
from fastols._inputs.encoding.unparsed import refuse_unparsed
from fastols._inputs.keys.levels import Key, Levels
from fastols._inputs.keys.unlike_keys import refuse_two_spellings

MOST_COLUMNS = 4096  # with dummies; the square factors of a fit then take about half a gigabyte


def too_many_levels(variable: str, levels: int, columns: int) -> ValueError:
    return ValueError(
        f"{variable!r} has {levels:,} levels, which makes {columns:,} columns, and the limit is "
        f"{MOST_COLUMNS:,}. Merge its rare levels. Or, to control for it without an estimate for "
        'each, absorb it, as in "y ~ x | firm" or absorb="firm"'
    )


class FeatureColumn(NamedTuple):
    interaction: Interaction
    levels: tuple[Key | None, ...]  # for each variable a level, a basis's column, or None
    name: str

    @property
    def identity(self) -> frozenset:
        """What the column is a product of, in any order and under any coding."""
        return frozenset(zip(self.interaction.variables, self.levels, strict=True))


class _Columns(NamedTuple):
    each: tuple[FeatureColumn, ...]
    names: tuple[str, ...]


@lru_cache(maxsize=4)  # the batches of a stream mostly have the same levels
def _columns_for(formula: Formula, labels: tuple, keeps_bases: bool) -> _Columns:
    encoding = Encoding(formula, {v: Levels(dict(each)) for v, each in labels}, keeps_bases)
    each = tuple(column for part in encoding.interactions for column in encoding.columns_of(part))
    return _Columns(each, tuple(column.name for column in each))


@dataclass(frozen=True)
class Encoding:
    """A formula and the levels of its categorical variables, which together give X's columns."""

    formula: Formula
    levels: dict[Variable, Levels]  # of the categorical variables
    keeps_bases: bool = False  # bases get columns too, since batches do not know them yet

    @cached_property
    def splitting(self) -> frozenset[Variable]:
        """The variables whose columns add up to 1: categorical ones, and some splines."""
        bases = {v: v.expression.basis for v in self.formula.variables if not v.is_column}
        spanning = (variable for variable, basis in bases.items() if basis and basis.spans_constant)
        return frozenset([*self.levels, *spanning])

    @cached_property
    def interactions(self) -> tuple[Interaction, ...]:
        """The terms' interactions, then those that the instruments add to the exogenous ones."""
        formula = self.formula
        rule = formula.intercept, self.splitting, formula.coding
        found = interactions_of(formula.terms, *rule)
        if formula.instruments:
            first_stage = interactions_of(formula.exogenous + formula.instruments, *rule)
            found += first_stage[len(interactions_of(formula.exogenous, *rule)) :]
        return found

    def of_terms(self, terms: tuple[Term, ...]) -> "Encoding":
        """The encoding of only these leading terms of the formula, with no instruments."""
        formula = self.formula._replace(terms=terms, endogenous=0, instruments=())
        variables = formula.variables
        return Encoding(formula, {v: levels for v, levels in self.levels.items() if v in variables})

    @cached_property
    def is_plain(self) -> bool:
        """Whether X is just some of the data's columns."""
        terms = self.formula.terms
        are_columns = all(len(term) == 1 and term[0].is_column for term in terms)
        return bool(terms) and are_columns and not self.levels

    def labels_of(self, variable: Variable) -> dict[Any, str]:
        """A variable's levels, or the numbers of its basis's columns; for a number, just None."""
        if variable in self.levels:
            labels = self.levels[variable].labels
            if variable.expression.label:  # -1, also where a gap has made the column floats
                return {key: str(key) if type(key) is int else labels[key] for key in labels}
            return labels
        basis = variable.expression.basis
        return {number: str(number) for number in basis.numbers} if basis else {None: ""}

    def bases(self, variable: Variable) -> list[Any]:
        """The levels that the others are compared with: those named, or else the first."""
        if (named := variable.expression.bases) and self.levels[variable].labels:
            return [self.levels[variable].named(level, variable.name) for level in named]
        return list(islice(self.labels_of(variable), 1))

    def coded_levels(self, interaction: Interaction, variable: Variable) -> list[Any]:
        """Those of `labels_of` a variable that have columns in an interaction."""
        omits = variable in interaction.omit_base and not self.keeps_bases
        bases = self.bases(variable) if omits else ()
        return [key for key in self.labels_of(variable) if key not in bases]

    def _names_within(self, interaction: Interaction, variable: Variable) -> dict[Key | None, str]:
        if None in (labels := self.labels_of(variable)):
            return {None: variable.name}
        label = variable.expression.label
        is_contrast = variable in interaction.omit_base and variable in self.levels and not label
        opening = f"{label or variable.name}[{'T.' * is_contrast}"
        return {key: f"{opening}{labels[key]}]" for key in self.coded_levels(interaction, variable)}

    def slowest_first(self, interaction: Interaction) -> list[Variable]:
        """The variables by how slowly they change along the columns.

        Earlier ones change faster, but categorical ones the fastest, so that dummies lie together.
        """
        last_first = list(reversed(interaction.variables))
        return sorted(last_first, key=self.levels.__contains__)

    def columns_of(self, interaction: Interaction) -> list[FeatureColumn]:
        order = self.slowest_first(interaction)
        places = list(map(order.index, interaction.variables))
        columns = []
        for choice in product(*(self._names_within(interaction, v).items() for v in order)):
            keys = tuple(choice[place][0] for place in places)
            name = ":".join(choice[place][1] for place in places)
            columns.append(FeatureColumn(interaction, keys, name))
        return columns

    @cached_property
    def _columns(self) -> _Columns:
        labels = tuple((v, tuple(each.labels.items())) for v, each in self.levels.items())
        return _columns_for(self.formula._replace(text=None), labels, self.keeps_bases)

    @property
    def columns(self) -> tuple[FeatureColumn, ...]:
        """The columns of X."""
        return self._columns.each

    @property
    def names(self) -> tuple[str, ...]:
        return self._columns.names

    def columns_by_term(self) -> dict[Term, list[int]]:
        """The places of the columns of each of the formula's terms."""
        found: dict[Term, list[int]] = {term: [] for term in self.formula.terms}
        for j, column in enumerate(self.columns):
            found[column.interaction.term].append(j)
        return found

    def places_in(self, other: "Encoding") -> list[int]:
        """Where each column is in another encoding of the same formula, or -1."""
        if self.columns is other.columns:
            return list(range(len(self.columns)))
        if self.formula.coding != other.formula.coding:
            found = {column.identity: j for j, column in enumerate(other.columns)}
            return [found.get(column.identity, -1) for column in self.columns]
        places = {column[:2]: j for j, column in enumerate(other.columns)}
        return [places.get(column[:2], -1) for column in self.columns]

    def _final_width(self, interaction: Interaction) -> int:
        counts = (
            len(self.labels_of(v)) - (v in interaction.omit_base) for v in interaction.variables
        )
        return math.prod(max(count, 0) for count in counts)

    def require_few_columns(self) -> None:
        width = sum(map(self._final_width, self.interactions))
        if width > MOST_COLUMNS and not self.levels and self.formula.fitted_calls:
            raise ValueError(
                f"the formula has {width:,} columns, and the limit is {MOST_COLUMNS:,}"
            )
        if self.levels and width > MOST_COLUMNS:
            self.refuse_unparsed()
            variable = max(self.levels, key=lambda each: len(self.levels[each].labels))
            raise too_many_levels(variable.name, len(self.levels[variable].labels), width)

    def refuse_unparsed(self) -> None:
        for variable, levels in self.levels.items():
            if levels.text_rows:
                refuse_unparsed(levels.text_rows, variable.name)
        self.require_one_spelling()

    def require_one_spelling(self) -> None:
        for variable, levels in self.levels.items():
            refuse_two_spellings(levels.labels, repr(variable.name))

    def merged(self, other: "Encoding") -> "Encoding":
        """The encoding of two batches together, which have the same categorical variables."""
        if self.formula._replace(text=None) != other.formula._replace(text=None):
            raise ValueError(
                "the batches have different columns or formulas; they must be the same, in order"
            )
        levels = {v: mine.merged(other.levels[v], repr(v.name)) for v, mine in self.levels.items()}
        both = replace(self, levels=levels)
        both.require_few_columns()
        return both

    def faded(self, share: float) -> "Encoding":
        return replace(self, levels={v: levels.faded(share) for v, levels in self.levels.items()})

    def unfaded(self) -> "Encoding":
        levels = {
            v: each.unfaded(self.bases(v) if v.expression.bases else ())
            for v, each in self.levels.items()
        }
        return replace(self, levels=levels)

    def finished(self, coding: Coding | None = None) -> "Encoding":
        """The encoding that a fit keeps once all rows are seen, without what served only to fit."""
        self.refuse_unparsed()
        levels = {
            v: Levels(levels.labels, levels.key_type, levels.weights)
            for v, levels in self.levels.items()
        }
        return Encoding(self.formula._replace(coding=coding or self.formula.coding), levels)
