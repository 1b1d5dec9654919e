"""Serving a model through MLflow: the stored pyfunc, and the server behind `spanflow serve`."""
