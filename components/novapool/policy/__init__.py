"""Serves the catalogue's rules as a Pulumi policy pack. Only `pack` imports Pulumi."""
