"""Millions of small fits in one call: groups and windows."""
