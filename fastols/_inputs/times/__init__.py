"""The times of a rolling fit, and lengths of time in their units."""
