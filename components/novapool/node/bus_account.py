"""Refuses a message bus account with a slash in it.

oslo.messaging reads it correctly, then passes it to kombu unescaped. nova-compute would crash
with the start of the password in its traceback.
"""

from __future__ import annotations

import re

from . import layout
from .pod import Failure, Pod


def run(pod: Pod) -> None:
    text = pod.path(f"{layout.SECRET}/{layout.CREDENTIALS_KEY}").read_text(encoding="utf-8")
    if re.search(r"^transport_url = rabbit://[^@\n]*%2F", text, re.MULTILINE):
        raise Failure(
            "the message bus's user or password holds a slash, with which Nova's RabbitMQ driver "
            "cannot connect; change it in RabbitMQ and here"
        )
