"""Extractive question answering as a plain library, which knows nothing of Prefect or MLflow."""
