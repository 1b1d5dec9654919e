"""Everything kept in MLflow: runs, model versions, and the history of the champion."""
