"""Cross-products of the columns of blocks."""

import numpy as np

from fastols._core.linalg.tiles import add_own_products, add_products
from fastols._core.reading.blocks import TILE, Block, new_block
from fastols._jit.decorators import LANES, kernel, routine, tuned_kernel
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import larger, load, muladd, round_up, smaller, splat, total
from fastols._jit.structs import Matrix, Struct, Vector

_SLAB_VALUES = 2**15  # 256 KB of a block stay in the L2 cache while the rest streams past


class Products(Struct):
    """For columns A: `matrix[j, i] = A[j] @ A[i]` for terms i <= j, and `squares[j] = A[j] @ A[j]`.

    Only targets have `squares`, and the rest of `matrix` is junk.
    """

    terms: int
    squares: Vector
    matrix: Matrix


@routine
def matrix_shape(terms: int, columns: int) -> tuple[int, int]:
    """A shape of whole tiles. A row is an odd number of cache lines, to use all cache sets."""
    return round_up(columns, TILE), round_up(terms, 8) | 8


@kernel
def empty_products(terms: int, columns: int) -> Products:
    products = Products(squares=columns, matrix=matrix_shape(terms, columns))
    products.terms = terms
    return products


@routine
def sum_of_squares(values: np.ndarray, j: int, length: int) -> float:
    """The sum of squares of `values[j, :length]`, with `length` rounded up to whole vectors."""
    sums = splat(0.0)
    for i in range(0, length, LANES):
        sums = muladd(load(values, j, i), load(values, j, i), sums)
    return total(sums)


@routine
def add_tiles(out: np.ndarray, terms: int, block: Block) -> None:
    values = block.values
    side = round_up(terms, TILE) // TILE
    tiles = side * (len(values) // TILE) - side * (side - 1) // 2
    slab = round_up(_SLAB_VALUES // values.shape[1], TILE)
    ahead = block.ahead
    runs = block.runs
    run = credit = 0
    for first in range(0, terms, slab):
        for i in range(first, len(values), TILE):
            for j in range(first, smaller(smaller(first + slab, terms), i + 1), TILE):
                credit += runs  # spreads the runs evenly over the tiles, up to two to each
                due = (credit >= tiles) + (credit >= 2 * tiles)
                wanted = ahead[run if due else runs], ahead[run + 1 if due == 2 else runs]
                run += due
                credit -= due * tiles
                if i == j:
                    add_own_products(out, i, j, values, i, block.length, wanted)
                else:
                    add_products(out, i, j, values, i, values, j, 0, block.length, wanted)


@routine
def _add_target_squares(products: Products, block: Block) -> None:
    tiled = round_up(products.terms, TILE)
    for j in range(products.terms, len(products.squares)):
        if j < tiled:
            products.squares[j] = products.matrix[j, j]
        else:
            products.squares[j] += sum_of_squares(block.values, j, block.length)


@kernel
def add_block_products(products: Products, block: Block) -> None:
    """Add a block's cross-products, and prefetch the runs that it lists."""
    add_tiles(products.matrix, products.terms, block)
    _add_target_squares(products, block)


@routine
def add_matrix(whole: np.ndarray, part: np.ndarray) -> None:
    for i in range(len(whole)):
        for j in range(whole.shape[1]):
            whole[i, j] += part[i, j]


@routine
def add_up_products(whole: Products, part: Products) -> None:
    add_matrix(whole.matrix, part.matrix)
    for j in range(len(whole.squares)):
        whole.squares[j] += part.squares[j]


@tuned_kernel
def as_block(matrix: np.ndarray) -> Block:
    """A block whose columns are a matrix's rows."""
    block = new_block(len(matrix), larger(matrix.shape[1], 1))
    values = block.values
    for j in range(len(matrix)):
        for i in range(matrix.shape[1]):
            values[j, i] = matrix[j, i]
    block.rows = matrix.shape[1]
    block.length = round_up(block.rows, LANES)
    return block


@kernel
def times_transposed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`."""
    length = round_up(left.shape[1], LANES)
    a = as_block(left).values
    b = as_block(right).values
    out = zero_matrix(len(a), len(b))
    for first in range(0, len(a), 32):
        for j in range(0, len(b), TILE):
            for i in range(first, smaller(first + 32, len(a)), TILE):
                add_products(out, i, j, a, i, b, j, 0, length, ())
    return out[: len(left), : len(right)]
