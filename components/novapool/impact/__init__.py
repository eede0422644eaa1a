"""The difference between two plans, or between a plan and what is deployed."""
