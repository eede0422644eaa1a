"""Changes to what is deployed that are no Pulumi resources: drains, rollouts and services."""
