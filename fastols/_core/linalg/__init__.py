"""Dense linear algebra on blocks. It calls no BLAS, whose bits change with its threads."""
