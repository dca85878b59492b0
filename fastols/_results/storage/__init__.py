"""A fit's saved file. Effects, encodings and keys write their own parts of it."""
