"""Many ridges from one factorisation, and their leave-one-out errors: see `ridge_path.py`."""
