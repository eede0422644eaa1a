config:
  novapool:fleet: stacks/prod/fleet.yaml
