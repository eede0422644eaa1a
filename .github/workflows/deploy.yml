# A push deploys the stacks whose environment has required reviewers. Any stack can be deployed by hand.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      stack:
        description: The stack to deploy.
        required: true
      commit:
        description: The full id of the commit that you mean to deploy, which must be the newest on main.
        required: true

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
        run: python3 .github/scripts/environments.py deploy

  up:
    needs: choose
    if: needs.choose.outputs.stacks != '[]'
    runs-on: ${{ vars.NOVAPOOL_RUNNER || 'ubuntu-latest' }}
    # `timeouts.up` ends `up` cleanly before this. A job that is killed leaves the stack locked.
    timeout-minutes: 350
    permissions:
      actions: read
      contents: read
    strategy:
      # One stack's failure must not kill another's `up`.
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.choose.outputs.stacks) }}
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
        run: python3 .github/scripts/environments.py confirm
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
