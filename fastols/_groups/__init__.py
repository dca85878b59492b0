"""Millions of small fits in one call, one for each key. Windows keep their results the same way."""
