"""Times `novapool check` and `novapool render` on generated fleets. Run with `make bench`."""
