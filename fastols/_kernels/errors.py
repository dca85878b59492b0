"""The sums behind every metric. The table's features are y_true, and its targets y_pred."""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    TERMS,
    load_block,
    new_block,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, kernel
from fastols._kernels.readers import ADDRESS
from fastols._kernels.simd import (
    if_less,
    load,
    load_doubles,
    magnitude,
    muladd,
    splat,
    total,
)
from fastols._kernels.summaries import clear


@kernel
def error_sums(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    centres: np.ndarray,
    direct: bool,
) -> None:
    """For each output, the sums of w, w e², w |e|, w d and w d².

    Here e = y_true - y_pred and d = y_true - centre. A negative weight makes the sums NaN.
    `direct` says that the table is two plain float64 vectors, which need no copying into a block.
    """
    n, outputs, zero = table[0, ROWS], table[0, TERMS] - 1, splat(0.0)
    step = 128 * LANES if direct else table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], np.int64(0) if direct else step)
    chunk = claim(tickets)
    while chunk >= 0:
        out = partials[chunk % len(partials)]
        clear(out)
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        for start in range(chunk * chunk_rows, stop, step):
            count = step if step < stop - start else stop - start
            if not direct:
                load_block(table, units, start, count, block)
            for t in range(outputs):
                centre = splat(centres[1 + t])
                weight = squared = absolute = deviation = variation = zero
                if direct:
                    truth, guess = table[1, ADDRESS] + 8 * start, table[2, ADDRESS] + 8 * start
                    out[t, 0] += count
                    for i in range(0, count, LANES):
                        e = load_doubles(truth + 8 * i, count - i, zero)
                        e -= load_doubles(guess + 8 * i, count - i, zero)
                        d = load_doubles(truth + 8 * i, count - i, centre)
                        squared, absolute = muladd(e, e, squared), absolute + magnitude(e)
                        deviation, variation = deviation + d, muladd(d, d, variation)
                else:
                    for i in range(0, count, LANES):
                        w, true = load(block, 0, i), load(block, 1 + t, i)
                        e, d = true - load(block, 1 + outputs + t, i), true - centre
                        weight += if_less(w, zero, splat(np.nan), w)
                        squared, absolute = (
                            muladd(w * e, e, squared),
                            muladd(w, magnitude(e), absolute),
                        )
                        deviation, variation = muladd(w, d, deviation), muladd(w * d, d, variation)
                out[t, 0] += total(weight)
                out[t, 1] += total(squared)
                out[t, 2] += total(absolute)
                out[t, 3] += total(deviation)
                out[t, 4] += total(variation)
        chunk = claim_next(tickets)
