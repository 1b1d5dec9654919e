"""What runs when: the Prefect flows, their deployments and the local stack."""
