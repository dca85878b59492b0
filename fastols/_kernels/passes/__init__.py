"""Passes over the rows that apply a fit, and how any pass is shared between threads."""
