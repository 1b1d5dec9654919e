"""Answering questions with a trained model. Start at reader.py, which the other modules serve."""
