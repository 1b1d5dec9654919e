"""One thin Prefect task per stage, the stage cache, and everything that touches MLflow."""
