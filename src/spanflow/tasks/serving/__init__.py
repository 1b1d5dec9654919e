"""Serving a model: the pyfunc that each version stores, and the server behind `spanflow serve`."""
