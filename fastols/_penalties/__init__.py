"""Many penalties from one summary.

`paths.py` has lassos, elastic nets and ridges. `ridge_path.py` adds ridges' leave-one-out errors.
"""
