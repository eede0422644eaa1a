config:
  novapool:fleet: stacks/staging/fleet.yaml
