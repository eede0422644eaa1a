"""`novapool status`, `drain` and `rollout`: work on what is deployed, beside `pulumi up`."""
