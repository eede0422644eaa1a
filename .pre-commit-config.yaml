repos:
  - repo: local
    hooks:
      - id: novapool-check
        name: novapool check
        language: system
        entry: >-
          bash -O extglob -c 'failed=0; for fleet in stacks/*/fleet.@(yaml|py);
          do .venv/bin/novapool check "$fleet" || failed=1; done; exit $failed'
        # Any file may be one that a fleet names, and a deleted one is never listed.
        always_run: true
        pass_filenames: false
