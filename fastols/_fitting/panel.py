"""What `rolling` and `grouped` share: rows in order of their keys, and outputs for many fits."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from fastols._errors import RankWarning, require_memory, warn
from fastols._inputs.arrays import from_array
from fastols._inputs.keys import Keys, combined, read_keys
from fastols._inputs.table import Table
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT, plain_units
from fastols._kernels.chunks import share
from fastols._kernels.groups import scatter_rows
from fastols._kernels.jit import Compiled
from fastols._kernels.keys import sort_positions
from fastols._kernels.small_fits import FITTED, REFIT, SINGULAR, TOO_FEW
from fastols._kernels.summaries import add_up
from fastols._results.fit import Fit
from fastols._results.fits import Fits
from fastols._solvers.auto import Model, NoRowsError, solve_table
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
        """Check the values, and find the scales, the integer offsets and a constant column."""
        table, q = self.table, self.table.columns
        lowest, highest = table.survey()
        constants = np.flatnonzero(((lowest == highest) & (lowest != 0))[1 : table.terms]) + 1
        anchored = not (self.model.intercept or self.model.ridge) and len(constants) == 1
        self.anchor = int(constants[0]) if anchored else 0
        self.constant = float(lowest[self.anchor])
        self.frame = frame = plain_units(table.array)
        if (table.scales_for(np.maximum(-lowest, highest)) != 1).any():
            # Typical rows set the scale, so that one wild value spoils only its own fits.
            sample = np.hstack(
                [table.copy(None, int(i), 1) for i in np.linspace(0, table.rows - 1, 65)]
            )
            sizes = np.ma.median(np.ma.masked_equal(np.nan_to_num(abs(sample)), 0), axis=1)
            frame[SCALE, :q] = table.scales_for(
                np.where(sizes.mask, np.maximum(-lowest, highest), sizes.data)
            )
        if self.model.intercept or anchored:
            huge = (
                (frame[ROUNDOFF, :q] == 0)
                & (np.maximum(lowest, -highest) > 2.0**53)
                & (lowest <= highest)
            )
            huge[0] = False
            frame[SHIFT, :q] = np.where(huge, lowest, 0)
        self.units, self.origin = frame, np.zeros(q)

    def _copy_in_order(self) -> None:
        old = self.table
        kept = [j for j in range(old.columns) if j != self.anchor or not j]
        picks, terms = np.array(kept[old.weights is None :]), old.terms - bool(self.anchor)
        require_memory(old.rows * len(picks), "sorting these rows by key", "Sort them first.")
        rows, reading = np.empty((old.rows, len(picks))), plain_units(old.array)
        reading[SHIFT] = self.frame[SHIFT]
        positions = self.positions if len(self.positions) else np.arange(old.rows)
        old.read_eagerly()
        old.run(scatter_rows, reading, (1, 1), add_up, positions, picks, rows)
        first = int(old.weights is not None)
        X, y = rows[:, first : first + terms - 1], rows[:, first + terms - 1 :]
        weights = from_array(rows[:, 0], "weights") if first else None
        self.table = Table(
            from_array(X, "X") if terms > 1 else None, from_array(y, "y"), weights, old.drops
        )
        self.frame = (
            np.delete(self.frame, self.anchor, axis=1).copy() if self.anchor else self.frame
        )
        self.units, self.origin = self.frame.copy(), self.frame[SHIFT, : len(kept)]
        self.units[SHIFT], self.table.roundoff = 0, self.frame[ROUNDOFF, : len(kept)]

    def run(self, kernel: Compiled, fits: int, chunks: int, fewest: int, *extra: Any) -> None:
        """Run `rolling_fits` or `grouped_fits`."""
        table, model = self.table, self.model
        shape = fits, table.columns - table.terms
        require_memory(
            fits * shape[1] * (2 * table.terms + 5), f"{fits:,} fits", "Fit fewer at once."
        )
        self.params, self.stderr = np.empty((*shape, table.terms)), np.empty((*shape, table.terms))
        self.quality, self.counts = np.empty((*shape, 2)), np.empty((fits, 3), np.int64)
        self.fewest, roots = fewest, np.empty(0)
        if model.ridge:
            roots = np.sqrt(model.ridge * self.frame[SCALE, 0]) * self.frame[SCALE, : table.terms]
            roots[0] = 0
        self.seen = np.zeros(4, bool)
        outputs = self.params, self.stderr, self.quality, self.counts, self.seen
        settings = bool(model.intercept or self.anchor), fewest, roots
        arguments = table.array, self.units, self.frame, settings, outputs, self.bounds, *extra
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
        terms, origin = self.table.terms, self.origin
        solution.units[SHIFT, : len(origin)] += origin * solution.units[SCALE, : len(origin)]
        solution.params[:, 0] += origin[terms:] - solution.params[:, 1:] @ origin[1:terms]
        fit = Fit(solution, replace(self.setting, intercept=True, one_target=False))
        self.params[f], self.stderr[f] = fit.params, np.nan if model.ridge else fit.stderr
        self.quality[f, :, 0], self.quality[f, :, 1] = fit.sigma, fit.r2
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
