"""Reading users' arrays and frames in place, and making frames of results."""
