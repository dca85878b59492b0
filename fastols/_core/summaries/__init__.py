"""What one pass keeps of the rows: small, mergeable, and enough to solve from."""
