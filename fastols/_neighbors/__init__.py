"""Exact nearest neighbours: an exhaustive scan, a k-d tree, and the index that picks one."""
