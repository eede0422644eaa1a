"""Keeps the idle threads of many services in one process from starving the busy ones."""

import threading
import time
from types import SimpleNamespace
from typing import Any

from futurist import _thread
from oslo_messaging._drivers import impl_fake


def wake_only_for_work() -> None:
    """Each listener would look for messages 20 times a second, and each worker wake once."""
    _thread.ThreadWorker.MAX_IDLE_FOR = 600
    news, own, delivered = threading.Condition(), threading.local(), 0
    deliver = impl_fake.FakeExchange.deliver_message

    def deliver_and_tell(*message: Any, **details: Any) -> None:
        nonlocal delivered
        deliver(*message, **details)
        with news:
            delivered += 1
            news.notify_all()

    def await_news(_seconds: float) -> None:
        with news:
            news.wait_for(lambda: delivered != getattr(own, "seen", None), 2)
            own.seen = delivered

    impl_fake.FakeExchange.deliver_message = deliver_and_tell
    impl_fake.time = SimpleNamespace(time=time.time, sleep=await_news)
