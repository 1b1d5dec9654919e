"""The command line. main.py lists the commands, and a command's docstring is its `--help` text.

Each command imports what it needs when it runs, so that `--help` does not wait for torch, Prefect or MLflow.
"""
