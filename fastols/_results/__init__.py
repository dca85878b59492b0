"""What fits return: `fit.py`, `fits.py`, `line.py` and `cross_validation.py`."""
