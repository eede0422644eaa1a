"""Checks the rules of the stacks' environments, and chooses the stacks that a run may reach.

    environments.py preview | drift | deploy | confirm

Whoever can push a branch can edit this file and the workflows, so only GitHub's own rules keep a
secret from them. This script makes sure that nobody relies on the workflows without those rules.
It must run before a job names an environment, because GitHub creates a missing one with none.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from github_api import call

_BRANCH = "main"


def preview() -> None:
    """A pull request is previewed for the stacks that have an environment for it."""
    found = {stack: _environment(f"{stack}-preview") for stack in _stacks()}
    _refuse(fault for each in found.values() for fault in _preview_faults(each))
    _choose(stack for stack, each in found.items() if each)


def drift() -> None:
    _refuse(_faults(_stacks(), "-drift"))
    _choose(_stacks())


def deploy() -> None:
    """A manual run deploys the stack that it names, and a push those that ask for an approval."""
    named = _inputs().get("stack")
    if named is not None and named not in _stacks():
        _refuse([f"the variable NOVAPOOL_STACKS does not list the stack {named!r}"])
    stacks = [named] if named else _stacks()
    _refuse([*_faults(stacks, ""), *_commit_faults()])
    chosen = [stack for stack in stacks if _is_wanted(stack)]
    for stack in sorted(set(stacks) - set(chosen)):
        print(f"::notice::To deploy {stack}, run this workflow by hand for {_commit()}.")
    _choose(chosen)


def confirm() -> None:
    """Runs in the job that deploys, which may have waited for days or be run again later."""
    stack = os.environ["STACK"]
    _refuse([*_faults([stack], ""), *_commit_faults()])
    if not _is_wanted(stack):
        _refuse([f"the environment {stack} has no required reviewers, so nobody approved this run"])
    newest = call("GET", f"git/ref/heads/{_BRANCH}")["object"]["sha"]
    if newest != _commit():
        _refuse([f"{_BRANCH} has moved on to {newest}, which this run would undo; deploy that"])


def _faults(stacks: list[str], needed: str) -> Iterator[str]:
    """Of all the stacks' environments, since each holds credentials for the same cloud."""
    if os.environ["GITHUB_REF"] != f"refs/heads/{_BRANCH}":
        yield f"this workflow runs only on the branch {_BRANCH}"
    elif os.environ["GITHUB_REF_PROTECTED"] != "true":
        yield (
            f"the branch {_BRANCH} is not protected, so unreviewed code can reach it. Require "
            "approved pull requests under Settings, Rules."
        )
    if os.environ.get("SHARED_SECRETS") == "true":
        yield (
            "a credential is a secret of the repository or the organization, which every branch "
            "can read. Move it into the environments, and change it."
        )
    for stack in stacks:
        for suffix in ("", "-drift"):
            name = stack + suffix
            environment = _environment(name)
            if not environment and suffix == needed:
                yield f"there is no environment {name}. Create it for the branch {_BRANCH} only."
            elif environment and not _admits_only_main(environment):
                yield (
                    f"the environment {name} is not limited to {_BRANCH}. Under Settings, "
                    f"Environments, choose selected branches and list only the branch {_BRANCH}."
                )
        yield from _preview_faults(_environment(f"{stack}-preview"))


def _preview_faults(environment: Any) -> Iterator[str]:
    if environment and not any(rule.get("prevent_self_review") for rule in _reviews(environment)):
        yield (
            f"the environment {environment['name']} lets unreviewed code read its secrets. Delete "
            "it, or give it required reviewers and prevent self-review."
        )


def _commit_faults() -> Iterator[str]:
    if _inputs() and (named := _inputs().get("commit", "")).strip().lower() != _commit():
        yield f"this run is for the commit {_commit()}, and not for {named!r}; give the full id"


def _is_wanted(stack: str) -> bool:
    return _inputs().get("stack") == stack or bool(_reviews(_environment(stack)))


def _admits_only_main(environment: Any) -> bool:
    """The choice of protected branches admits every branch as long as none has such a rule."""
    if not (environment.get("deployment_branch_policy") or {}).get("custom_branch_policies"):
        return False
    listed = call("GET", f"{_path(environment['name'])}/deployment-branch-policies")
    # Anyone who can push can make a tag that is called as the branch is.
    admitted = [(each.get("type", "branch"), each["name"]) for each in listed["branch_policies"]]
    return admitted == [("branch", _BRANCH)]


def _reviews(environment: Any) -> list[Any]:
    rules = environment.get("protection_rules", [])
    return [each for each in rules if each["type"] == "required_reviewers" and each["reviewers"]]


def _environment(name: str) -> Any:
    return call("GET", _path(name), may_be_missing=True)


def _path(name: str) -> str:
    return f"environments/{quote(name, safe='')}"


def _stacks() -> list[str]:
    return list(json.loads(os.environ["STACKS"]))


def _commit() -> str:
    return os.environ["GITHUB_SHA"]


def _inputs() -> dict[str, str]:
    """What a person gave to a manual run. Other events have none."""
    return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("inputs") or {}


def _refuse(faults: Iterable[str]) -> None:
    if text := "\n".join(f"error: {fault}" for fault in faults):
        raise SystemExit(text)


def _choose(stacks: Iterable[str]) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as output:
        output.write(f"stacks={json.dumps(list(stacks))}\n")


if __name__ == "__main__":
    {"preview": preview, "drift": drift, "deploy": deploy, "confirm": confirm}[sys.argv[1]]()
