"""Rolling and expanding windows. No row is ever subtracted, so none can poison later windows.

Windows are taken STEP at a time. Those share all their rows but STEP, so each is that shared core
plus a few loose rows. The core is a suffix of the rows before a boundary merged with a prefix of
those after it; when the suffixes run out, the boundary moves up and they are rebuilt.
"""

import numpy as np

from fastols._kernels.blocks import COLUMNS, TERMS, aligned_zeros, load_block, new_block
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import new_summary
from fastols._kernels.jit import kernel, routine
from fastols._kernels.merging import (
    Workspace,
    absorb_range,
    absorb_raw,
    copy_into,
    merge,
    new_workspace,
)
from fastols._kernels.small_fits import (
    FITTED,
    REFIT,
    SINGULAR,
    Model,
    Outputs,
    leave_blank,
    new_scratch,
    pose,
    solve_posed,
    write_fit,
    write_singular,
)
from fastols._kernels.summaries import KEPT, TALLY, clear

STEP = 8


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
def _load_leaving(
    table: np.ndarray,
    units: np.ndarray,
    origin: int,
    start: int,
    loose: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Put the STEP rows from `start` into `loose`, with weight 0 for those before the series."""
    absent = min(max(origin - start, 0), STEP)
    if absent < STEP:
        load_block(table, units, start + absent, STEP - absent, spare)
    for j in range(table[0, COLUMNS]):
        for i in range(STEP):
            loose[j, i] = spare[j, i - absent] if i >= absent else 0.0


@kernel
def rolling_fits(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    frame: np.ndarray,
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
    singular fits, and halves the time to compile.
    """
    terms, columns, n = table[0, TERMS], table[0, COLUMNS], bounds[-1]
    work, scratch = new_workspace(terms, columns), new_scratch(frame, terms, columns)
    prefix, core, triangle = [new_summary(terms, columns) for _ in range(3)]
    loose, arriving = new_block(columns, np.int64(STEP)), new_block(columns, np.int64(STEP))
    (height, pitch), order = core.shape, np.arange(columns)
    most = 1 if window > n else min(window, chunk_rows) // STEP + 2
    suffixes = aligned_zeros(most * height, pitch).reshape((most, height, pitch))
    chunk, series = claim(tickets), 0
    while chunk >= 0:
        row, last = chunk * chunk_rows, min(n, (chunk + 1) * chunk_rows)
        step = count = shared = 0
        while row < last:
            while bounds[series + 1] <= row:
                series, count = series + 1, 0
            origin, stop = bounds[series], min(last, bounds[series + 1])
            size = min(STEP, stop - row)
            if window > STEP:
                if step >= count:
                    steps, start = -((row - stop) // STEP), row + STEP - window
                    count, shared = _build_suffixes(
                        suffixes, table, units, origin, start, row, steps, work
                    )
                    step = 0
                    clear(prefix)
                copy_into(core, suffixes[max(step - shared, 0)], pitch)
                merge(core, prefix, terms, columns, work)
                _load_leaving(table, units, origin, row - window, loose, arriving)
                load_block(table, units, row, size, arriving)
            for i in range(size):
                copy_into(triangle, core, pitch)
                if window > STEP:
                    for j in range(columns):
                        loose[j, i] = arriving[j, i]
                    copy_into(work[0], loose, np.int64(STEP))
                    absorb_raw(triangle, terms, columns, np.int64(STEP), work)
                else:
                    absorb_range(
                        triangle, table, units, max(origin, row + i + 1 - window), row + i + 1, work
                    )
                f = places[row + i] if len(places) else row + i
                status = pose(triangle, frame, model, scratch, work)
                if status != FITTED:
                    leave_blank(outputs, f, int(triangle[KEPT, TALLY]), status)
                elif solve_posed(triangle, model, scratch)[0] > 0:
                    write_fit(triangle, order, model, scratch, outputs, f)
                elif len(model[2]):
                    leave_blank(outputs, f, int(triangle[KEPT, TALLY]), np.int64(REFIT))
                elif rank_rule is None:
                    leave_blank(outputs, f, int(triangle[KEPT, TALLY]), np.int64(SINGULAR))
                else:
                    write_singular(triangle, model, scratch, outputs, f)
            if window > STEP and size == STEP:
                copy_into(work[0], loose, np.int64(STEP))
                absorb_raw(prefix, terms, columns, np.int64(STEP), work)
            row, step = row + size, step + 1
        chunk = claim_next(tickets)
