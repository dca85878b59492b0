"""The pass that adds up the rows' scores in float64, for dense, sparse and categorical X."""
