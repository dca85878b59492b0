"""Many small fits in one call, one for each key: see `group_fits.py`.

Rolling windows share `sorted_rows.py` and `many_results.py`.
"""
