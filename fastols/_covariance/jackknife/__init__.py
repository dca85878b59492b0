"""The cluster jackknife, from the cross-products of each cluster. Start at `jackknife.py`."""
