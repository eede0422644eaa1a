"""Writes docs/rules.md from the rules themselves."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from novapool.impact import guard, hazards
from novapool.plan.rules import RULES
from novapool.policy.catalogue import POLICIES

PAGE = Path(__file__).resolve().parent.parent / "docs" / "rules.md"
TEXT = """\
<!-- scripts/generate_rules.py writes this page. -->
# Rules

A finding starts with its rule's id. [A waiver](fleet-file.md#waivers) can name any rule of the
first three tables that has no †. What `up` reports about the live cluster and cloud is in
[Deploying](deploying.md#what-up-does).

## `novapool check`

An error from one of these also stops `pulumi up`. Those with a level are in
[the policy pack](policy.md) too, by default at that level.

{check}

## The policy pack alone

{pack}

## `novapool impact`

These need both fleet files, so
[`pulumi up` does not run them](guard.md#what-the-guard-does-not-see).

{impact}

## The change guard

[The guard](guard.md) refuses these on a host with servers. They take an acknowledgement, not a
waiver.

{guard}
"""


def page() -> str:
    check = [
        (_name(each.id, each.waivable), _level(each.id), each.reason, each.remedy)
        for _, each in sorted(RULES.items())
    ]
    pack = [
        (_name(id), _level(id), each.rule.reason, each.rule.remedy)
        for id, each in sorted(POLICIES.items())
        if id not in RULES
    ]
    impact = [(_name(each.id, each.waivable), each.reason, each.remedy) for each in hazards.RULES]
    guarded = [
        (
            _name(f"guard-{kind}"),
            *(
                f"{text[0].upper()}{text[1:]}.".format(old="OLD", new="NEW")
                for text in (f"{each.what}: {each.harm}", each.remedy)
            ),
        )
        for kind, each in guard.WORDING.items()
    ]
    return TEXT.format(
        check=_table(("Rule", "In the pack", "Reason", "Remedy"), check),
        pack=_table(("Rule", "Default level", "Reason", "Remedy"), pack),
        impact=_table(("Rule", "Reason", "Remedy"), impact),
        guard=_table(("Rule", "Reason", "Remedy"), guarded),
    )


def _name(id: str, waivable: bool = True) -> str:
    return f"`{id}`" if waivable else f"`{id}` †"


def _level(id: str) -> str:
    if id not in POLICIES:
        return ""
    return "mandatory" if POLICIES[id].mandatory else "advisory"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        "| " + " | ".join(re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in row) + " |"
        for row in (header, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
