"""The asv suites, which use only the public API and seeded data."""

import importlib.util
from pathlib import Path


def _load(path):
    """asv imports this folder as a top-level package, so no import reaches outside it."""
    spec = importlib.util.spec_from_file_location(Path(path).stem, Path(__file__).parents[2] / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


data = _load("benchmarks/data.py")
panels = _load("benchmarks/panels.py")
exact = _load("tests/exact.py")
