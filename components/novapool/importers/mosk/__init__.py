"""Converts the compute settings of a MOSK (Rockoon) OpenStackDeployment to a fleet file."""

from novapool.importers.mosk.convert import Conversion, Given, convert, fleet_text, report_lines

__all__ = ["Conversion", "Given", "convert", "fleet_text", "report_lines"]
