"""From a fleet to a plan: pools, groups, zones, migration verdicts and findings."""
