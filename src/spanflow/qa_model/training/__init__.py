"""Training, for every architecture. Start at `train.py`, which sets up the loop in `trainer.py`."""
