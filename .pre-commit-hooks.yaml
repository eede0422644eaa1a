- id: novapool-check
  name: novapool check
  description: Checks the fleet file given in `args`, with its hosts and CPU files.
  language: python
  entry: novapool check
  # Any file may be one that the fleet names, and a deleted one is never listed.
  always_run: true
  pass_filenames: false
