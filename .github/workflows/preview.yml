# Runs a pull request's code, and so has no token that writes. comment.yml posts the result.
# A pull request can edit this file, so no condition here guards a secret. The environments' rules do.
name: Preview

on: pull_request

permissions: {}

concurrency:
  group: preview-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: |
          shopt -s extglob
          failed=0
          for fleet in stacks/*/fleet.@(yaml|py); do
            .venv/bin/novapool check "$fleet" --github || failed=1
          done
          exit "$failed"

  impact:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(vars.NOVAPOOL_STACKS || '["dev", "staging", "prod"]') }}
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The merge commit, and its first parent: the branch that it would be merged into.
          fetch-depth: 2
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: .venv/bin/novapool preview "$STACK" --base HEAD^ --output "$STACK.md" --impact-only
      - if: ${{ !cancelled() }}
        run: cat "$STACK.md" >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: comment-${{ matrix.stack }}
          path: ${{ matrix.stack }}.md
          overwrite: true
          retention-days: 1

  # GitHub gives a fork no secrets, so it could not be previewed.
  choose:
    if: vars.NOVAPOOL_STACKS != '' && github.event.pull_request.head.repo.full_name == github.repository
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
        run: python3 .github/scripts/environments.py preview

  # Waits for a reviewer of the environment, and then replaces the impact's comment.
  preview:
    needs: [choose, impact]
    if: ${{ !cancelled() && needs.choose.result == 'success' && needs.choose.outputs.stacks != '[]' }}
    runs-on: ${{ vars.NOVAPOOL_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.choose.outputs.stacks) }}
    environment: ${{ matrix.stack }}-preview
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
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
        run: .venv/bin/novapool preview "$STACK" --base HEAD^ --output "$STACK.md"
      - if: ${{ !cancelled() }}
        run: cat "$STACK.md" >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: comment-${{ matrix.stack }}
          path: ${{ matrix.stack }}.md
          overwrite: true
          retention-days: 1
