"""Summaries of the rows: what one pass keeps, which is small, mergeable and enough to solve."""
