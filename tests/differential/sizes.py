"""Sizes on both sides of each threshold in the source, made of copies of a small problem.

`copies` of its rows are stacked. Then `blocks` of that stack lie along a diagonal, each with its
own rows and columns, which gives every block the small problem's coefficients.
"""

from typing import NamedTuple


class Size(NamedTuple):
    values: int = 0  # rows times (1 + features + targets)
    rows: int = 0
    columns: int = 0
    blocks: int = 1
    above: bool = False
    wide: bool = False  # the small problem has no more rows than columns

    @property
    def is_stack(self):
        """Whether it is only copies of a small problem that has rows to spare."""
        return self.blocks == 1 and not self.columns and not self.wide

    def copies(self, rows, features, targets):
        limit = self.rows // rows or self.values // (rows * (1 + features + targets))
        # Two more, so that a stream's batch stays above the limit without its last few rows.
        return max(limit + 2 * self.above, 1) if limit else 1

    def block_count(self, features):
        return max(self.columns // features + self.above, 1) if self.columns else self.blocks


def _both_sides(name, **threshold):
    return {f"below {name}": Size(**threshold), f"above {name}": Size(**threshold, above=True)}


SIZES = {
    "small": Size(),
    "few rows": Size(wide=True),
    **_both_sides("one block", rows=512),
    **_both_sides("a scan of shared rows", rows=128),
    **_both_sides("a tree of windows", rows=2048),
    **_both_sides("refinement", values=2**10),
    **_both_sides("held batches", values=2**11),
    **_both_sides("short batches", values=2**12),
    **_both_sides("refined windows", values=2**14),
    **_both_sides("one chunk", values=2**15),
    **_both_sides("threads", values=2**18),
    "below sparse kernels": Size(blocks=5),
    "above sparse kernels": Size(blocks=12),
    "long and sparse": Size(rows=700, blocks=12),
    **_both_sides("long rows", columns=11),
    **_both_sides("short blocks", columns=24),
    **_both_sides("long rows of descent", columns=31),
    **_both_sides("whole windows", columns=39),
    **_both_sides("the wide route", columns=47, wide=True),
    **_both_sides("shared Cholesky", columns=198),
    "long enough to follow levels": Size(rows=100_000),
    "very wide": Size(columns=300, wide=True),
    "quicker to iterate": Size(columns=1500),
    "too wide to factor": Size(columns=4096, above=True),
}
ONLY_SPARSE = ("quicker to iterate", "too wide to factor")
ONLY_CATEGORIES = ("long enough to follow levels",)
