"""The pass of HAC errors: the cross-products of the sums of `span` consecutive scores.

The sums run past both ends of the series. Two scores d apart then share `span - d` of them, so the
result is `span` times Bartlett's estimate.
"""

from fastols._core.reading.blocks import Block, load_block, plan_prefetch
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._covariance.sandwich.score_pass import (
    ScoreModel,
    ScoreProducts,
    Workspace,
    add_products_of,
    fill_scores,
    load_terms,
    new_workspace,
)
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.simd import round_up, smaller
from fastols._jit.structs import Indexes, Matrix, Struct


class _LatestScores(Struct):
    """Each target's latest `span` scores, in a ring."""

    span: int
    oldest: Indexes  # for each target, that score's place in its ring
    rings: Matrix  # (targets * span, size)
    sums: Matrix  # (targets, size)


@kernel
def _rows_back(series: Rows, start: int, wanted: int, scaling: Scaling, block: Block) -> int:
    """Step back by blocks from `start` past `wanted` rows of positive weight; return that row."""
    while start > series.start and wanted > 0:
        start -= series.block_rows
        load_block(series, start, scaling, block)
        for i in range(block.rows):
            wanted -= block.values[0, i] > 0
    return start


@kernel
def _slide(latest: _LatestScores, t: int, block: Block, scores: Block) -> None:
    """Turn target t's scores into moving sums."""
    weights = block.values
    values = scores.values
    rings = latest.rings
    sums = latest.sums
    span = latest.span
    oldest = latest.oldest[t]
    for i in range(block.rows):
        if weights[0, i] > 0:
            for j in range(sums.shape[1]):
                sums[t, j] += values[j, i] - rings[t * span + oldest, j]
                rings[t * span + oldest, j] = values[j, i]
                values[j, i] = sums[t, j]
            oldest = oldest + 1 if oldest + 1 < span else 0
    latest.oldest[t] = oldest


@routine
def _load_zero_scores(count: int, work: Workspace) -> None:
    work.block.rows = count
    work.scores.length = round_up(count, LANES)
    for i in range(work.scores.length):
        work.block.values[0, i] = 1.0
        for j in range(len(work.scores.values)):
            work.scores.values[j, i] = 0.0


@routine
def _run_past_end(
    latest: _LatestScores, block_rows: int, work: Workspace, out: ScoreProducts
) -> None:
    for done in range(1, latest.span, block_rows):
        for t in range(len(latest.sums)):
            _load_zero_scores(smaller(block_rows, latest.span - done), work)
            _slide(latest, t, work.block, work.scores)
            add_products_of(work.scores, t, out)


@kernel
def add_moving_products(
    rows: Rows, out: ScoreProducts, scaling: Scaling, model: ScoreModel, series: Rows, span: int
) -> None:
    """Add the cross-products of the moving sums that end in `rows`, a range of the `series`."""
    targets = len(model.slopes)
    work = new_workspace(rows, out.size, targets)
    latest = _LatestScores(
        oldest=targets, rings=(targets * span, out.size), sums=(targets, out.size)
    )
    latest.span = span
    first = rows.start
    if first > series.start:
        first = _rows_back(series, first, span, scaling, work.block)
    for start in range(first, rows.stop, rows.block_rows):
        load_terms(rows, start, scaling, model.transform, work)
        plan_prefetch(rows, start, work.scores)
        for t in range(targets):
            fill_scores(model.slopes, t, len(model.transform), work)
            _slide(latest, t, work.block, work.scores)
            if start >= rows.start:
                add_products_of(work.scores, t, out)
    if rows.stop == series.stop:
        _run_past_end(latest, rows.block_rows, work, out)
