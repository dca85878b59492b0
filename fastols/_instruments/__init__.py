"""Two-stage least squares, and what it says about the instruments: see `two_stages.py`."""
