"""OpenStack compute pools on Kubernetes, as a Pulumi program that knows its CPUs."""
