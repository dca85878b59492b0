"""The asv suites, which use only the public API and seeded data."""

import importlib.util
from pathlib import Path

# asv imports this folder as a top-level package, so that `..data` is out of reach.
_spec = importlib.util.spec_from_file_location("data", Path(__file__).parents[1] / "data.py")
data = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(data)
