"""Converts the compute settings of a MOSK (Rockoon) OpenStackDeployment to a fleet file."""

from novapool.importers.mosk.convert import Given, convert

__all__ = ["Given", "convert"]
