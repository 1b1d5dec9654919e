"""From labelled files to training windows: formats, checks, splits, tokens and length caps."""

SPLITS_FILE = "splits.safetensors"  # a `SplitRecord`, in the output of ingest and among a version's files
