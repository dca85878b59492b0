"""The passes of robust errors, leverage and intervals, and estimates of their rounding."""
