name: Drift

on:
  schedule:
    - cron: 17 5 * * *
  workflow_dispatch:

permissions: {}

jobs:
  drift:
    if: vars.NOVAPOOL_STACKS != ''
    runs-on: ${{ vars.NOVAPOOL_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.NOVAPOOL_STACKS) }}
    environment: ${{ matrix.stack }}-preview
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          clouds-yaml: ${{ secrets.CLOUDS_YAML }}
      - env:
          OS_CLOUD: ${{ env.STACK }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ secrets.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: .venv/bin/novapool preview "$STACK" --expect-no-changes --output "$STACK.md"
      - if: ${{ !cancelled() }}
        run: cat "$STACK.md" >> "$GITHUB_STEP_SUMMARY"
