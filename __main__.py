"""The Pulumi program: deploys the fleet file that the stack's `fleet` setting names."""

import pulumi

from novapool.resources import ComputeFleet, args_from_config

fleet = ComputeFleet("fleet", args_from_config(pulumi.Config()))

for key, value in fleet.outputs.items():
    pulumi.export(key, value)
