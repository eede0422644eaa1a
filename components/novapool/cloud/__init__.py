"""The clients of Kubernetes, OpenStack, Pulumi and git: what is read, and the waits."""
