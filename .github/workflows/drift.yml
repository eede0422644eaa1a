name: Drift

on:
  schedule:
    - cron: 17 5 * * *
  workflow_dispatch:

permissions: {}

jobs:
  choose:
    if: vars.NOVAPOOL_STACKS != ''
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: read
      contents: read
    outputs:
      stacks: ${{ steps.environments.outputs.stacks }}
    steps:
      - uses: actions/checkout@v5
        with:
          sparse-checkout: .github/scripts
          persist-credentials: false
      - id: environments
        env:
          GITHUB_TOKEN: ${{ github.token }}
          STACKS: ${{ vars.NOVAPOOL_STACKS }}
          # This job has no environment, so it sees only the secrets that every branch can read.
          SHARED_SECRETS: >-
            ${{ secrets.KUBECONFIG != '' || secrets.CLOUDS_YAML != '' || secrets.PULUMI_ACCESS_TOKEN != ''
            || secrets.PULUMI_BACKEND_URL != '' || secrets.PULUMI_CONFIG_PASSPHRASE != '' }}
        run: python3 .github/scripts/environments.py drift

  drift:
    needs: choose
    if: needs.choose.outputs.stacks != '[]'
    runs-on: ${{ vars.NOVAPOOL_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.choose.outputs.stacks) }}
    environment: ${{ matrix.stack }}-drift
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
