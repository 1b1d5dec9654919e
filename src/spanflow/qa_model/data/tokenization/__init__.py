"""The tokenizers, and the stage that writes a tokenized corpus."""
