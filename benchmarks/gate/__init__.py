"""The regression gate: `python -m benchmarks.gate BASE`. It knows nothing about fastols."""


class BrokenRun(Exception):
    """The gate could not measure, which says nothing about the change's speed."""
