"""fastols beside its peers: `python -m benchmarks.compare`.

A `Case` describes some work, `ours` and `peers` offer ways to do it, and `race` times them and
checks them against `references`. `plan` lists the cases and studies, and `pages` publishes them.
"""
