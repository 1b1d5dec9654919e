"""From labelled files to training windows: formats, checks, splits, tokens and length caps."""
