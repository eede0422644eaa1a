"""Reads of a live cluster and cloud."""
