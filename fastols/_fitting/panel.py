"""What `rolling` and `grouped` share: rows in order of their keys, and outputs for many fits."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from fastols._errors import RankWarning, require_memory, warn
from fastols._inputs.arrays import Source, from_array
from fastols._inputs.integers import LARGEST_EXACT, exact_column, split_copy, wide_integer_columns
from fastols._inputs.keys import Keys, combined, read_keys
from fastols._inputs.sources import from_columns
from fastols._inputs.table import Table
from fastols._kernels.blocks import ROUNDOFF, SCALE, plain_units
from fastols._kernels.chunks import share
from fastols._kernels.groups import scatter_rows
from fastols._kernels.jit import Compiled
from fastols._kernels.keys import sort_positions
from fastols._kernels.small_fits import FITTED, REFIT, SINGULAR, TOO_FEW, intercept_rest
from fastols._kernels.summaries import add_up
from fastols._results.fit import Fit
from fastols._results.fits import Fits
from fastols._solvers.auto import solve_table
from fastols._solvers.model import Model, NoRowsError
from fastols._threads import get_num_threads


def count_of(value: Any, label: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{label} must be a whole number of rows, not {value!r}")
    if value < 1:
        raise ValueError(f"{label} must be at least 1, not {value}")
    return operator.index(value)


class Panel:
    """Series s is the rows `bounds[s]` to `bounds[s + 1]` of `table`, a copy if need be."""

    def __init__(self, table: Table, by: Any, data: Any, model: Model) -> None:
        table.require_rows()
        model.require_terms(table.terms)
        self.model, self.setting = model, table.setting(model.intercept, model.ridge)
        self.keys: Keys | None = None
        self.key_names: list[str | None] = []
        self.bounds, self.positions = np.array([0, table.rows]), np.empty(0, np.int64)
        if by is not None:
            columns, self.key_names = read_keys(by, data, table, "by")
            self.keys = combined(columns)
            self.bounds, self.positions = sort_positions(self.keys.codes, len(self.keys.values))
        self.table, self.terms = table, table.terms - (not model.intercept)
        self._choose_units()
        if len(self.positions) or self.anchor:
            self._copy_in_order()

    def _choose_units(self) -> None:
        """Check the values, and find the scales, the very large integers and a constant column."""
        table, q = self.table, self.table.columns
        lowest, highest = table.survey()
        self.units = units = plain_units(table.array)
        flat = (lowest != 0) & np.isclose(lowest, highest, rtol=4 * units[ROUNDOFF, :q], atol=0)
        constants = np.flatnonzero(flat[1 : table.terms]) + 1
        anchored = not (self.model.intercept or self.model.ridge) and len(constants) == 1
        self.anchor = int(constants[0]) if anchored else 0
        self.constant = float(lowest[self.anchor])
        largest = np.maximum(-lowest, highest)
        if (table.scales_for(largest) != 1).any():
            # Typical rows set the scale, so that one wild value spoils only its own fits.
            sample = np.hstack(
                [table.copy(None, int(i), 1) for i in np.linspace(0, table.rows - 1, 65)]
            )
            sizes = np.ma.median(np.ma.masked_equal(np.nan_to_num(abs(sample)), 0), axis=1)
            units[SCALE, :q] = table.scales_for(np.where(sizes.mask, largest, sizes.data))
        large = largest >= LARGEST_EXACT
        wide = (
            wide_integer_columns(table)
            if large.any() and (self.model.intercept or anchored)
            else []
        )
        self.huge = np.array([j for j in wide if large[j] and j != self.anchor], np.int64)

    def _copy_in_order(self) -> None:
        """Replace the table by one in the order of its keys, and without the `anchor`."""
        old = self.table
        kept = [j for j in range(old.columns) if j != self.anchor or not j]
        picks = kept[old.weights is None :]
        require_memory(old.rows * len(picks), "sorting these rows by key", "Sort them first.")
        rows = np.empty((old.rows, len(picks)))
        positions = self.positions if len(self.positions) else np.arange(old.rows)
        old.read_eagerly()
        old.run(
            scatter_rows, plain_units(old.array), (1, 1), add_up, positions, np.array(picks), rows
        )
        exact = {}
        if len(self.huge):
            (rounded, lost), order = split_copy(old), np.argsort(positions)
            exact = {j: exact_column(rounded[j], lost[j])[order] for j in self.huge}

        def source(start: int, stop: int) -> Source | None:
            places = [place for place, j in enumerate(picks) if start <= j < stop]
            if exact and places:
                columns = [exact.get(picks[place], rows[:, place]) for place in places]
                return from_columns(None, places, columns, "X")
            return from_array(rows[:, places[0] : places[-1] + 1], "X") if places else None

        self.table = Table(
            source(1, old.terms), source(old.terms, old.columns), source(0, 1), old.drops
        )
        if self.anchor:
            self.units = np.delete(self.units, self.anchor, axis=1).copy()
            self.huge -= self.huge > self.anchor
        self.table.roundoff = self.units[ROUNDOFF, : len(kept)]

    def run(self, kernel: Compiled, fits: int, chunks: int, fewest: int, *extra: Any) -> None:
        """Run `rolling_fits` or `grouped_fits`."""
        table, model = self.table, self.model
        shape = fits, table.columns - table.terms
        require_memory(
            fits * shape[1] * (2 * table.terms + 5), f"{fits:,} fits", "Fit fewer at once."
        )
        self.params, self.stderr = np.empty((*shape, table.terms)), np.empty((*shape, table.terms))
        self.quality, self.counts = np.empty((*shape, 3)), np.empty((fits, 3), np.int64)
        self.fewest, roots = fewest, np.empty(0)
        if model.ridge:
            roots = np.sqrt(model.ridge * self.units[SCALE, 0]) * self.units[SCALE, : table.terms]
            roots[0] = 0
        self.seen = np.zeros(4, bool)
        outputs = self.params, self.stderr, self.quality, self.counts, self.seen
        settings = bool(model.intercept or self.anchor), fewest, roots
        arguments = table.array, self.units, self.huge, settings, outputs, self.bounds, *extra
        threads = get_num_threads() if chunks > 1 else 1
        # Waves are short enough for Ctrl-C, and for one to be cheap to repeat under the rank rule.
        wave = threads * max(1, min(32, chunks * 2**25 // (table.rows * table.terms**2)))
        for first in range(0, chunks, wave):
            stop = min(chunks, first + wave)
            if not self.seen[SINGULAR]:
                share(kernel, first, stop, threads, (*arguments, None), table)
            if self.seen[SINGULAR]:
                share(kernel, first, stop, threads, (*arguments, True), table)

    def leave_blank(self, fits: Any, rows: int = 0) -> None:
        self.params[fits] = self.stderr[fits] = self.quality[fits] = np.nan
        self.counts[fits] = rows, 0, TOO_FEW

    def unfinished(self) -> np.ndarray:
        return np.flatnonzero(self.counts[:, 2] == REFIT if self.seen[REFIT] else [])

    def refit(self, f: int, start: int, stop: int) -> None:
        """Hand a fit that the kernel would not vouch for to the solver behind `ols`."""
        model = replace(self.model, intercept=bool(self.model.intercept or self.anchor))
        try:
            solution = solve_table(self.table.between(start, stop), model)
        except NoRowsError:
            return self.leave_blank(f)
        if solution.nobs < self.fewest:
            return self.leave_blank(f, solution.nobs)
        fit = Fit(solution, replace(self.setting, intercept=True, one_target=False))
        self.params[f], self.stderr[f] = fit.params, np.nan if model.ridge else fit.stderr
        self.quality[f, :, 0], self.quality[f, :, 1] = fit.sigma, fit.r2
        for t, intercept in enumerate(solution.params[:, 0]):
            self.quality[f, t, 2] = intercept_rest(solution.slopes, t, solution.units, intercept)
        self.counts[f] = fit.nobs, fit.rank, SINGULAR if solution.dependent else FITTED

    def finish(self, noun: str) -> Fits:
        eventful = noun == "groups" or self.seen[SINGULAR]
        statuses, notes = np.bincount(self.counts[: None if eventful else 0, 2], minlength=4), []
        if noun == "groups" and statuses[TOO_FEW]:
            notes.append(f"{statuses[TOO_FEW]:,} have fewer than {self.fewest} rows, and give NaN")
        if statuses[SINGULAR]:
            notes.append(
                f"{statuses[SINGULAR]:,} have dependent columns, and give the minimum norm"
            )
        if notes:
            warn(f"Of {len(self.counts):,} {noun}, {'; '.join(notes)}. See Fits.rank.", RankWarning)
        params, stderr = self.params, self.stderr
        if self.anchor:
            params = np.insert(params, self.anchor, params[..., 0] / self.constant, axis=-1)
            stderr = np.insert(stderr, self.anchor, stderr[..., 0] / abs(self.constant), axis=-1)
        if not self.model.intercept:
            params[..., 0] = np.where(np.isnan(params[..., 0]), np.nan, 0.0)
        arrays = params, stderr, self.quality, self.counts
        return Fits(*arrays, self.setting, self.keys, tuple(self.key_names), noun == "windows")
