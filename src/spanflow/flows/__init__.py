"""The Prefect flows, which chain the stages, and the ways to run them: here, as deployments, or under `up`."""
