"""Writes docs/rules.md from the catalogue."""

import re
from pathlib import Path

from novapool.rules.catalogue import Subject, rules

PAGE = Path(__file__).resolve().parent.parent / "docs" / "rules.md"
INTRODUCTION = """\
<!-- scripts/generate_rules.py writes this page. -->
# Rules

A finding starts with its rule's id. The level is the gravest that the rule gives. A waiver can name
any rule without a †, but lowers no finding about the live cluster or cloud. A rule with a level
under Pack is in the policy pack too. One that several commands apply is listed under the first.
"""
SECTIONS: dict[tuple[Subject, ...], str] = {
    ("plan",): "`novapool check`\n\nAn error from one of these also stops `pulumi up`.",
    ("change",): "`novapool impact`\n\nThese compare two fleet files. Of them, `pulumi up` applies "
    "the `guard-` rules, which take an acknowledgement instead of a waiver.",
    ("standard", "stack"): "The policy pack",
    ("update",): "`pulumi up` and `pulumi preview`",
    ("status",): "`novapool status`",
    ("drain",): "`novapool drain` and `novapool rollout --drain`",
    ("outcome",): "While a command works",
}


def page() -> str:
    lines, listed = [INTRODUCTION], set()
    for subjects, heading in SECTIONS.items():
        lines += [f"## {heading}\n", "| Rule | Level | Pack | Reason | Remedy |", "|---" * 5 + "|"]
        for rule in sorted(set(rules(*subjects)) - listed, key=lambda rule: rule.id):
            name = f"`{rule.id}`" + ("" if rule.waivable else " †")
            row = (name, rule.level, rule.policy or "", rule.reason, rule.remedy)
            cells = (re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in row)
            lines.append(f"| {' | '.join(cells)} |")
            listed.add(rule)
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
