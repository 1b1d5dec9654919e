"""The cached stages of `--docs`. Each keeps one folder for a collection, and changes it a document at a time."""
