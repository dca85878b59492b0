"""The public functions that fit, and what they share."""
