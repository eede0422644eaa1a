"""Asks RabbitMQ how exchanges and queues were declared, without creating or changing any.

AMQP has no such question. But RabbitMQ refuses a declaration that differs from what exists, and
names the difference. Each declaration here also has an argument of the wrong type, so that it
fails as well where nothing exists.
"""

from __future__ import annotations

import contextlib
import importlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from .pod import Failure, NotYet

_MISSING, _DIFFERS = 404, 406
# What only this kind of queue can have. RabbitMQ may name one of these before the kind itself.
_OWN_ARGUMENTS = {"x-delivery-limit": "quorum", "x-max-in-memory": "quorum", "x-max-age": "stream"}


class Unreadable(Exception):
    """The broker gave an answer that says nothing about the declaration."""


class Broker:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def has_queue(self, name: str) -> bool:
        return self._exists(lambda channel: channel.queue_declare(name, passive=True))

    def queue_kind(self, name: str) -> str | None:
        """`transient` or `durable` for a classic queue, `quorum` or `stream`; None if missing."""
        if not self.has_queue(name):
            return None
        wrong = {"x-queue-type": 0}
        argument, text = self._difference(
            lambda channel: channel.queue_declare(
                name, durable=True, auto_delete=False, arguments=wrong
            )
        )
        if argument == "durable":
            return "transient"
        if argument == "x-queue-type":
            return next((kind for kind in ("quorum", "stream") if f"'{kind}'" in text), "durable")
        kinds = (kind for own, kind in _OWN_ARGUMENTS.items() if argument.startswith(own))
        return next(kinds, "durable")

    def fanout_is_durable(self, name: str) -> bool | None:
        """None if the exchange is missing."""
        if not self._exists(lambda channel: channel.exchange_declare(name, "fanout", passive=True)):
            return None
        wrong = {"alternate-exchange": 0}
        argument, _ = self._difference(
            lambda channel: channel.exchange_declare(
                name, "fanout", durable=True, auto_delete=True, arguments=wrong
            )
        )
        return argument != "durable"

    def _exists(self, declare: Callable[[Any], object]) -> bool:
        code, text = self._refusal(declare)
        if code not in (0, _MISSING):
            raise Unreadable(text)
        return not code

    def _difference(self, declare: Callable[[Any], object]) -> tuple[str, str]:
        """The argument that differs, and what RabbitMQ says of its present value."""
        code, text = self._refusal(declare)
        named = re.search(r"inequivalent arg '([^']+)'.*?(current is .*)?$", text)
        if code != _DIFFERS or not named:
            raise Unreadable(text)
        return named[1], named[2] or ""

    def _refusal(self, declare: Callable[[Any], object]) -> tuple[int, str]:
        channel = self._connection.channel()
        try:
            declare(channel)
        except importlib.import_module("amqp").ChannelError as error:
            return error.reply_code, error.reply_text
        finally:
            channel.close()
        return 0, ""


@contextlib.contextmanager
def connect(conf: Any, setting: str) -> Iterator[Broker]:
    """To the first of the bus's hosts that answers. `setting` is its key in the fleet file."""
    amqp = importlib.import_module("amqp")
    kombu, faults = _as_nova_would(conf), []
    for url in list(kombu.alt) or [None]:
        if url:
            kombu.switch(url)
        place = f"{kombu.hostname}:{kombu.port}"
        try:
            connection = kombu.transport.establish_connection()
        except amqp.AccessRefused:
            raise Failure(
                f"RabbitMQ at {place} refuses the login of {kombu.userid!r}; correct "
                f"`{setting}.user`, or the secret that `{setting}.password_secret` names"
            ) from None
        except amqp.NotAllowed:
            raise Failure(
                f"RabbitMQ at {place} has no virtual host {kombu.virtual_host!r} that "
                f"{kombu.userid!r} may use; correct `{setting}.virtual_host`, or give the user "
                "permissions there"
            ) from None
        except (OSError, amqp.AMQPError) as error:
            faults.append(f"{place}: {error if isinstance(error, OSError) else error.reply_text}")
            continue
        try:
            yield Broker(connection)
        except (OSError, amqp.ConnectionError) as error:
            raise NotYet(f"RabbitMQ at {place} dropped the connection: {error}") from None
        finally:
            with contextlib.suppress(OSError, amqp.AMQPError):
                connection.close()
        return
    raise NotYet(
        f"RabbitMQ does not answer ({'; '.join(sorted(faults))}); check that it runs, and "
        f"`{setting}.hosts`, `{setting}.tls` and `pod.dns_policy`"
    )


def _as_nova_would(conf: Any) -> Any:
    """kombu's connection with the hosts, login and TLS of Nova's own, not yet opened."""
    rabbit = importlib.import_module("oslo_messaging._drivers.impl_rabbit")
    url = importlib.import_module("oslo_messaging").TransportURL.parse(conf)
    # The driver would retry for ever, and take a refused login for an outage.
    unopened = type("Unopened", (rabbit.Connection,), {"ensure_connection": lambda _: None})
    return unopened(conf, url, "listen").connection
