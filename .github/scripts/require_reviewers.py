"""Fails unless an environment needs an approval. GitHub creates a missing one with none.

require_reviewers.py ENVIRONMENT
"""

import sys
from urllib.parse import quote

from github_api import call


def main(environment: str) -> None:
    rules = call("GET", f"environments/{quote(environment, safe='')}").get("protection_rules", [])
    if not any(each["type"] == "required_reviewers" and each["reviewers"] for each in rules):
        raise SystemExit(
            f"error: the environment {environment} has no required reviewers, so nobody has "
            "approved this run. Add some under Settings, Environments."
        )


if __name__ == "__main__":
    main(sys.argv[1])
