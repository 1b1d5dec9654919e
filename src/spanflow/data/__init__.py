"""Where data comes from and goes to: the built-in data sets, the sources that a user names, and output files."""
