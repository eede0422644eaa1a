name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/novapool
          key: lab-${{ hashFiles('lab/tools/*.py', 'lab/*/go.sum', 'lab/plugins/*/main.go', 'lab/hosted/requirements.txt') }}
      - name: Offer the runner's conda to the lab
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - run: .ci/run
