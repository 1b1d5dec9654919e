"""Exact match and F1, slices, and paired comparison."""
