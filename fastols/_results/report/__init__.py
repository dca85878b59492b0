"""A fit as text, HTML or LaTeX."""
