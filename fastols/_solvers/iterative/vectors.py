"""Arithmetic on slopes and gradients, which have a row for each target."""

import numpy as np


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row by row. Not through BLAS, whose bits change with its thread count."""
    return np.asarray(np.einsum("...j,...j->...", a, b))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where `below` is."""
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))


def add_exactly(high: np.ndarray, low: np.ndarray, move: np.ndarray) -> tuple[np.ndarray, ...]:
    """`high + low + move`, again as a high and a low part."""
    low = low + move
    total = high + low
    return total, low - (total - high)
