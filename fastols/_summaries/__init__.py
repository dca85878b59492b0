"""What one pass keeps of the rows: small, and enough to solve from."""
