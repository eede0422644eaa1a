"""Converts Nova's options, from nova.conf files or OpenStack-Helm values, to a fleet file."""

from novapool.importers.options.convert import convert

__all__ = ["convert"]
