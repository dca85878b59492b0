"""Columns of any type whose values name groups, clusters or levels, turned into integer codes."""
