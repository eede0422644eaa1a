name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

jobs:
  up:
    if: vars.NOVAPOOL_STACKS != '' && github.ref == 'refs/heads/main'
    runs-on: ${{ vars.NOVAPOOL_RUNNER || 'ubuntu-latest' }}
    permissions:
      actions: read
      contents: read
    strategy:
      # One stack's failure must not kill another's `up`.
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.NOVAPOOL_STACKS) }}
    environment: ${{ matrix.stack }}
    concurrency:
      group: up-${{ matrix.stack }}
      cancel-in-progress: false
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - env:
          GITHUB_TOKEN: ${{ github.token }}
        run: python3 .github/scripts/require_reviewers.py "$STACK"
      - uses: ./.github/actions/setup
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          clouds-yaml: ${{ secrets.CLOUDS_YAML }}
      # With its preview, because most policies can stop a change only there.
      - env:
          OS_CLOUD: ${{ env.STACK }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_BACKEND_URL: ${{ secrets.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: pulumi up --yes --stack "$STACK" --policy-pack policy --policy-pack-config "policy/$STACK.json"
