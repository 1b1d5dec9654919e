"""Measuring models: exact match and F1, paired comparisons, the promotion gate and the HTML report."""
