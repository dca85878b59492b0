"""From rows in memory or in batches to a solution: see `samples.py`, and then `routes.py`."""
