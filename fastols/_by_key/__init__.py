"""A summary for each key, from one pass. Groups and folds are both keys.

Summaries merge, so after that pass a model on any union of keys reads no row. Start at
`key_triangles.py` for a table in memory, and at `key_summaries.py` for a stream.
"""
