"""Nearest neighbours: exact distances, a screened scan, and a k-d tree."""
