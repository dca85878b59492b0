"""The result of a pass that only adds numbers up."""

from fastols._core.linalg.products import add_matrix
from fastols._jit.decorators import brief_kernel, tuned_kernel
from fastols._jit.structs import Matrix, Struct


class Sums(Struct):
    values: Matrix


@brief_kernel
def empty_sums(rows: int, columns: int) -> Sums:
    return Sums(values=(rows, columns))


@tuned_kernel
def merge_sums(whole: Sums, part: Sums) -> None:
    add_matrix(whole.values, part.values)


class Check(Struct):
    """The result of a pass that writes its output elsewhere."""

    nan_if_bad: float  # stays 0 unless the pass meets a bad value


@brief_kernel
def empty_check() -> Check:
    """`Check()`, ten times as fast from Python."""
    return Check()


@brief_kernel
def merge_checks(whole: Check, part: Check) -> None:
    whole.nan_if_bad += part.nan_if_bad
