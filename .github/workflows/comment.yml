# Has a token that writes, also for a fork's pull request, and so runs only the default branch's code.
name: Comment

on:
  workflow_run:
    workflows: [Preview]
    types: [completed]

permissions: {}

concurrency:
  group: comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          sparse-checkout: .github/scripts
          persist-credentials: false
      - uses: actions/download-artifact@v5
        # The script then says that there is no result.
        continue-on-error: true
        with:
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
          pattern: comment-*
          merge-multiple: true
          path: ${{ runner.temp }}/comments
      - env:
          GITHUB_TOKEN: ${{ github.token }}
          STACKS: ${{ join(fromJSON(vars.NOVAPOOL_STACKS || '["dev", "staging", "prod"]'), ' ') }}
        run: |
          read -ra stacks <<< "$STACKS"
          python3 .github/scripts/post_comments.py "$RUNNER_TEMP/comments" "${stacks[@]}"
