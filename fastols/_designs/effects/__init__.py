"""The passes of a fit that absorbs effects."""
