"""From a formula's text to its terms. Nothing here reads a frame, and a formula never runs code.

A *term* is a product of *variables*, each a column or an expression in columns.
"""
