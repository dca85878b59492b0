"""A table describes where the weights, features and targets lie in memory, and copies nothing."""
