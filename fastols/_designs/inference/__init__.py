"""The passes that inference asks of a design, each with its version for a sparse X beside it."""
