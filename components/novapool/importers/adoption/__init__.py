"""Describes a running cloud as a fleet file, changing nothing in it."""
