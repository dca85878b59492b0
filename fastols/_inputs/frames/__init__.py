"""Reading the containers that users hold where they lie, and making frames of results."""
