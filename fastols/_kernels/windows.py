"""Rolling and expanding windows. No row is ever subtracted, so none can poison later windows.

Windows are taken STEP at a time. Those share all their rows but STEP, so each is that shared core
plus a few loose rows. The core is a suffix of the rows before a boundary merged with a prefix of
those after it; when the suffixes run out, the boundary moves up and they are rebuilt.
"""

import numpy as np

from fastols._kernels.blocks import COLUMNS, TERMS, aligned_zeros, load_block, new_block
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import new_summary
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.lanes import COUNT, ESTIMATES, SOUND, fit_lanes, new_lanes
from fastols._kernels.merging import (
    Workspace,
    absorb_range,
    absorb_raw,
    add_penalty,
    copy_into,
    merge,
    new_workspace,
)
from fastols._kernels.simd import load, splat, store
from fastols._kernels.small_fits import (
    FITTED,
    REFIT,
    SINGULAR,
    TOO_FEW,
    Model,
    Outputs,
    Scratch,
    leave_blank,
    new_scratch,
    pose,
    shift_integers,
    solve_posed,
    write_fit,
    write_singular,
)
from fastols._kernels.summaries import KEPT, TALLY, clear

STEP = LANES


@routine
def _build_suffixes(
    suffixes: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    origin: int,
    start: int,
    boundary: int,
    steps: int,
    work: Workspace,
) -> tuple[int, int]:
    """Summarise the rows from `start + k * STEP`, or the series' `origin`, up to the boundary.

    Returns for how many steps k that was done, and how many of the first share `suffixes[0]`.
    """
    count = min(steps, (boundary - start) // STEP + 1)
    shared = min(max((origin - start) // STEP, 0), count - 1)
    stop = boundary
    for k in range(count - 1, shared - 1, -1):
        suffix, first = suffixes[k - shared], max(origin, start + k * STEP)
        if k == count - 1:
            clear(suffix)
        else:
            copy_into(suffix, suffixes[k - shared + 1], suffix.shape[1])
        absorb_range(suffix, table, units, first, stop, work)
        stop = first
    return count, shared


@routine
def _load_step(
    table: np.ndarray,
    units: np.ndarray,
    origin: int,
    start: int,
    count: int,
    rows: np.ndarray,
    place: int,
    spare: np.ndarray,
) -> None:
    """Put `count` rows from `start` at `rows[:, place:]`; those before `origin` get weight 0."""
    absent = min(max(origin - start, 0), count)
    if absent < count:
        load_block(table, units, start + absent, count - absent, spare)
    for j in range(table[0, COLUMNS]):
        store(rows, j, place, splat(0.0) if absent else load(spare, j, 0))
        for i in range(absent if absent else count, count):
            rows[j, place + i] = spare[j, i - absent]


@routine
def _absorb_loose(
    triangle: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    start: int,
    first: int,
    work: Workspace,
) -> None:
    """Add `rows[:, start + first : start + STEP]`."""
    for j in range(len(rows)):
        store(work[0], j, 0, load(rows, j, start))
    for i in range(first):
        work[0][0, i] = 0.0
    absorb_raw(triangle, table[0, TERMS], table[0, COLUMNS], np.int64(STEP), work)


@routine
def _write_lane(results: np.ndarray, lane: int, model: Model, outputs: Outputs, f: int) -> bool:
    """Write a lane's fit if it is sound. Returns whether this window is done."""
    params, stderr, quality, counts, _ = outputs
    terms, count = params.shape[2], int(results[COUNT, lane])
    if count < model[1] or not results[SOUND, lane] > 0:
        leave_blank(outputs, f, count, TOO_FEW if count < model[1] else SINGULAR)
        return count < model[1]
    for t in range(params.shape[1]):
        row = ESTIMATES + t * (2 * terms + 3)
        for j in range(terms):
            params[f, t, j], stderr[f, t, j] = (
                results[row + j, lane],
                results[row + terms + j, lane],
            )
        for j in range(3):
            quality[f, t, j] = results[row + 2 * terms + j, lane]
    counts[f, 0], counts[f, 1], counts[f, 2] = count, terms - (not model[0]), FITTED
    return True


@kernel
def _fit_carefully(
    triangle: np.ndarray,
    units: np.ndarray,
    order: np.ndarray,
    model: Model,
    scratch: Scratch,
    work: Workspace,
    outputs: Outputs,
    f: int,
) -> None:
    status = pose(triangle, units, model, scratch, work)
    if status == FITTED and solve_posed(triangle, model, scratch)[0] > 0:
        write_fit(triangle, order, model, scratch, outputs, f)
    elif status == FITTED and not len(model[2]):
        write_singular(triangle, model, scratch, outputs, f)
    else:
        leave_blank(outputs, f, int(triangle[KEPT, TALLY]), np.int64(REFIT))


@kernel
def rolling_fits(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    huge: np.ndarray,
    model: Model,
    outputs: Outputs,
    bounds: np.ndarray,
    places: np.ndarray,
    window: int,
    chunk_rows: int,
    rank_rule: bool | None,
) -> None:
    """Fit the window that ends at each row. Series s is the rows `bounds[s]` to `bounds[s + 1]`.

    Row i's fit goes to `places[i]`, or to i if that is empty. A `rank_rule` of None only marks
    doubtful fits as SINGULAR, and halves the time to compile.
    """
    terms, columns, n, zero = table[0, TERMS], table[0, COLUMNS], bounds[-1], np.int64(0)
    work, scratch, lanes = (
        new_workspace(terms, columns),
        new_scratch(units, terms, columns),
        new_lanes(terms, columns),
    )
    prefix, core = new_summary(terms, columns), new_summary(terms, columns)
    triangle, rows = new_summary(terms, columns), new_block(columns, np.int64(2 * STEP))
    (height, pitch), order, first = core.shape, np.arange(columns), max(STEP - window, 0)
    most = 1 if window > n else min(window, chunk_rows) // STEP + 2
    suffixes = aligned_zeros(most * height, pitch).reshape((most, height, pitch))
    units = units.copy()
    chunk, series = claim(tickets), 0
    while chunk >= 0:
        row, last = chunk * chunk_rows, min(n, (chunk + 1) * chunk_rows)
        step = count = shared = 0
        while row < last:
            while bounds[series + 1] <= row:
                series, count = series + 1, 0
            origin, stop = bounds[series], min(last, bounds[series + 1])
            size = min(STEP, stop - row)
            if step >= count:  # every window up to the next rebuild holds this row
                shift_integers(table, units, huge, row, work)
            if window > STEP:
                if step >= count:
                    steps, start, step = -((row - stop) // STEP), row + STEP - window, 0
                    count, shared = _build_suffixes(
                        suffixes, table, units, origin, start, row, steps, work
                    )
                    clear(prefix)
                else:
                    _absorb_loose(prefix, table, rows, np.int64(STEP), zero, work)
                copy_into(core, suffixes[max(step - shared, 0)], pitch)
                merge(core, prefix, terms, columns, work)
            _load_step(
                table, units, origin, row - window - first, np.int64(STEP), rows, zero, work[0]
            )
            _load_step(table, units, origin, row, size, rows, np.int64(STEP), work[0])
            if len(model[2]):
                copy_into(triangle, core, pitch)
                add_penalty(triangle, model[2], work)
            fit_lanes(
                triangle if len(model[2]) else core,
                rows,
                first,
                units,
                model,
                terms,
                columns,
                lanes,
            )
            for i in range(size):
                f = places[row + i] if len(places) else row + i
                done = _write_lane(lanes[4], i, model, outputs, f)
                if rank_rule is not None:  # noqa: SIM102  (Numba prunes only this form)
                    if not done:
                        copy_into(triangle, core, pitch)
                        _absorb_loose(triangle, table, rows, i + 1, first, work)
                        _fit_carefully(triangle, units, order, model, scratch, work, outputs, f)
            row, step = row + size, step + 1
        chunk = claim_next(tickets)
