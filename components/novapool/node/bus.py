"""Makes Nova declare its queues as the control plane has, and stops where a setting disagrees."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from . import layout, oslo
from .broker import Broker, Unreadable, connect
from .child import Crash, as_nova
from .pod import Failure, NotYet, Pod, say

SECTION = "oslo_messaging_rabbit"
QUORUM = "rabbit_quorum_queue"
ALL_QUORUM = "rabbit_transient_quorum_queue"
STREAMS = "rabbit_stream_fanout"
_DURABLE = "amqp_durable_queues"
_MIRRORED = "rabbit_ha_queues"
_MANAGER = "use_queue_manager"
_PREFETCH = "rabbit_qos_prefetch_count"
_READ = (QUORUM, ALL_QUORUM, STREAMS, _DURABLE, _MIRRORED, _MANAGER, _PREFETCH)
_FRAGMENT = f"{layout.FRAGMENTS}/bus.conf"


def companions(options: Mapping[str, Any]) -> dict[str, Any]:
    """What these kinds of queue need besides: names that last, and a limit for streams."""
    manager = {_MANAGER: True} if options.get(ALL_QUORUM) else {}
    return {**manager, **({_PREFETCH: 1} if options.get(STREAMS) else {})}


def run(pod: Pod, setting: str, raw: list[str]) -> None:
    """`setting` is the bus's key in the fleet file; `raw` names the options in `nova_conf`."""
    pod.path(_FRAGMENT).unlink(missing_ok=True)
    late = f"RabbitMQ does not answer in time; check that it runs, and `{setting}.hosts`"
    try:
        found = pod.retry(lambda: as_nova(pod, lambda: _ask(pod, setting), oslo.SECONDS, late), 120)
    except Crash as crash:
        say(f"cannot ask RabbitMQ about its queues ({crash}), so only what is set applies")
        return
    stated, theirs = found["stated"], found["theirs"]
    if theirs:
        _compare(stated, theirs, setting, raw)
        say(f"the control plane has {_words(theirs)}")
    else:
        say(f"RabbitMQ does not show its queues ({found['why']}), so only what is set applies")
    options = {**theirs, **stated}
    options = {**companions(options), **options}
    if options.get(_MANAGER):
        # By default the machine's name, which two hosts can share. They would share replies.
        options.setdefault("hostname", found["host"])
        # The counter is in the node's /dev/shm, where another user's copy cannot be written.
        name = f"{options['hostname']}_{options.get('processname', 'nova-compute')}_qmanager"
        pod.path(f"/dev/shm/{name}").unlink(missing_ok=True)
    added = {name: value for name, value in options.items() if value and name not in stated}
    pod.configure(_FRAGMENT, {SECTION: added})


def _ask(pod: Pod, setting: str) -> dict[str, Any]:
    conf = oslo.configuration(pod.nova_arguments())
    oslo.transport(conf)
    rabbit, user = conf[SECTION], importlib.import_module("oslo_config.cfg").Locations.user
    known = [name for name in (*_READ, "hostname", "processname") if name in rabbit]
    stated = {n: rabbit[n] for n in known if conf.get_location(n, SECTION).location == user}
    found = {"host": conf.host, "stated": stated, "theirs": {}}
    if STREAMS in known:
        conf.set_override(STREAMS, False, SECTION)  # The driver refuses it without its companions.
    with connect(conf, setting) as broker:
        try:
            found["theirs"] = theirs = _of_conductor(broker, setting)
            if theirs[ALL_QUORUM] and ALL_QUORUM not in known:
                raise Failure(
                    f"the control plane has {_words(theirs)}, which this image's oslo.messaging "
                    "cannot join; use an image of 2024.1 or later"
                )
            _refuse_leftovers(broker, theirs, conf.host)
        except Unreadable as answer:
            found["why"] = str(answer)
    return found


def _of_conductor(broker: Broker, setting: str) -> dict[str, bool]:
    kind, durable = broker.queue_kind("conductor"), broker.fanout_is_durable("conductor_fanout")
    if kind is None or durable is None:
        raise NotYet(
            "no nova-conductor has declared its queues on this RabbitMQ; check that one runs, "
            f"and that `{setting}.virtual_host` is its cell's"
        )
    return {
        QUORUM: kind == "quorum",
        _DURABLE: kind == "durable",
        ALL_QUORUM: durable,
        # Other fanout queues have a suffix.
        STREAMS: durable and broker.has_queue("conductor_fanout"),
    }


def _refuse_leftovers(broker: Broker, theirs: Mapping[str, bool], host: str) -> None:
    """What compute hosts have declared in another way, Nova cannot declare again."""
    stale = []
    if broker.fanout_is_durable("compute_fanout") not in (None, theirs[ALL_QUORUM]):
        stale.append("the exchange compute_fanout")
    for queue in ("compute", f"compute.{host}"):
        kind = broker.queue_kind(queue)
        if kind and (kind == "quorum") != theirs[QUORUM]:
            stale.append(f"the queue {queue}")
    if stale:
        raise Failure(
            f"the control plane has {_words(theirs)}, but a compute host has declared "
            f"{' and '.join(stale)} in another way; delete that in RabbitMQ, which harms no guest"
        )


def _compare(
    stated: Mapping[str, Any], theirs: Mapping[str, bool], setting: str, raw: list[str]
) -> None:
    wrong = [n for n in (QUORUM, ALL_QUORUM) if stated.get(n, theirs[n]) != theirs[n]]
    # Streams and quorum queues can hang on one fanout exchange, so each service may choose.
    if stated.get(STREAMS) and not theirs[ALL_QUORUM]:
        wrong.append(STREAMS)
    # The driver falls back from durable to transient, but not the other way.
    if theirs[_DURABLE] and stated.get(_DURABLE) is False:
        wrong.append(_DURABLE)
    if stated.get(_MIRRORED) and (theirs[QUORUM] or theirs[ALL_QUORUM]):
        wrong.append(_MIRRORED)
    if stated.get(STREAMS, theirs[STREAMS]) and stated.get(_PREFETCH, 1) <= 0:
        wrong.append(_PREFETCH)
    if not wrong:
        return
    remedies = [f"remove [{SECTION}] {name} from `nova_conf`" for name in wrong if name in raw]
    if any(name not in raw for name in wrong):
        right = f"`queues: {_queues(theirs)}` and `stream_fanout: {str(theirs[STREAMS]).lower()}`"
        fits = theirs[QUORUM] or not theirs[ALL_QUORUM]
        instead = f", or write {right} there" if fits else ""
        remedies.append(f"remove what `{setting}` says about queues{instead}")
    raise Failure(
        f"the control plane has {_words(theirs)}, but this pool sets "
        f"{', '.join(f'{name} = {str(stated[name]).lower()}' for name in wrong)}; "
        + ", and ".join(remedies)
    )


def _queues(options: Mapping[str, bool]) -> str:
    return ("all-quorum" if options[ALL_QUORUM] else "quorum") if options[QUORUM] else "classic"


def _words(options: Mapping[str, bool]) -> str:
    durable = "durable " if options[_DURABLE] else ""
    return f"{durable}{_queues(options)} queues{' and stream fanout' if options[STREAMS] else ''}"
