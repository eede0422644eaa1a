"""Seeded damage to a file, for tests that no input ends in a traceback."""

import copy
import json
import random

from novapool.fleet.document import parse_documents

_PIECES = [*"{}[]:,-&*!|>'\"#%@`?\\\t\n \0\x85é", "<<: ", "&a ", "*a", "---\n", "~", "\\ud800"]
_VALUES = [None, "", "x", "-1", "9" * 5000, "a\0b", [], {}, ["x"], [[]], [None], {"x": "y"}, [{}]]


def mutations(text, seed, count):
    """Half with damaged characters, half well-formed with a value of another shape."""
    rng = random.Random(seed)
    data = json.loads(json.dumps(parse_documents(text, "sample")[0].data))
    for _ in range(count // 2):
        at = rng.randrange(len(text))
        yield text[:at] + rng.choice(_PIECES) + text[at + rng.choice((0, 1, 5, 40)) :]
        changed = copy.deepcopy(data)
        node, key = rng.choice(list(_slots(changed)))
        node[key] = rng.choice(_VALUES)
        yield json.dumps(changed)


def _slots(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _slots(node[key])
