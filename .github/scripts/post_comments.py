"""Keeps one comment per stack on the pull request whose run has just ended.

    post_comments.py FOLDER STACK...

FOLDER/STACK.md comes from the pull request's own code, so it is only ever a comment's text. The
pull request and the commit come from GitHub's event.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from github_api import call, listing

_AUTHOR = "github-actions[bot]"
_MOST_BYTES = 64_000


def main(folder: Path, stacks: list[str]) -> None:
    run = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["workflow_run"]
    numbers = _pull_requests(run)
    if not numbers:
        print("No open pull request is at this commit any more.")
    for number in numbers:
        comments = f"issues/{number}/comments"
        own = {
            each["body"].partition("\n")[0].strip(): each["id"]
            for each in listing(comments)
            if each["user"]["login"] == _AUTHOR
        }
        for stack in stacks:
            marker = f"<!-- novapool:{stack} -->"
            text = _text(folder, stack).removeprefix(marker).strip()
            footer = f"Commit {run['head_sha']}, [full log]({run['html_url']})"
            body = {"body": f"{marker}\n{text}\n\n{footer}\n"}
            if marker in own:
                call("PATCH", f"issues/comments/{own[marker]}", body)
            else:
                call("POST", comments, body)
            print(f"{stack}: commented on pull request {number}")


def _pull_requests(run: dict[str, Any]) -> list[int]:
    """The event lists none for a fork. A run that a later push has overtaken has none."""
    head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
    found = listing("pulls", state="open", head=head)
    return [each["number"] for each in found if each["head"]["sha"] == run["head_sha"]]


def _text(folder: Path, stack: str) -> str:
    """Without a result it says so, or an earlier commit's comment would pass for this one's."""
    path = folder / f"{stack}.md"
    if path.is_symlink() or not path.is_file() or not 0 < path.stat().st_size <= _MOST_BYTES:
        return f"## novapool: {stack}\n\nThe run left no usable result for this stack."
    return path.read_text(encoding="utf-8", errors="replace")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
