"""What ships in the wheel: the sample, and the catalogue of built-in sources."""
