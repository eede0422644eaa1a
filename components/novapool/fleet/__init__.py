"""The fleet file: its schema and its loaders."""

from novapool.fleet.errors import FleetError, Location, Problem
from novapool.fleet.fleet import Fleet
from novapool.fleet.load import fleet_from_data, load_fleet

__all__ = ["Fleet", "FleetError", "Location", "Problem", "fleet_from_data", "load_fleet"]
