"""Keeps this node supplied with a certificate from cert-manager, for as long as the pod runs."""

from __future__ import annotations

import dataclasses
import os
import re
import signal
import sys
import time

from . import issued, layout, pem
from .certificate_request import sign
from .issued import Issued, Order
from .kube_api import Api
from .pod import Failure, NotYet, Pod, say

_RENEW_AT = 1 / 2
_OVERDUE_AT = 2 / 3
_PAUSE, _LONGEST_PAUSE = 2, 300
_CLOCK_SKEW = 120
_DNS_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def run(pod: Pod, issuer: dict[str, str], seconds: int, api_server: str | None) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    order = Order(issuer, seconds, _names(pod), pod.path(layout.ADDRESS).read_text())
    api, pause = Api(pod, api_server), _PAUSE
    while True:
        try:
            _tend(pod, api, order)
            pause = _PAUSE
        except (Failure, OSError) as failure:
            pause = min(pause * 2, _LONGEST_PAUSE)
            say(f"{failure}; trying again in {pause} s")
        time.sleep(pause * pod.patience)


def _names(pod: Pod) -> list[str]:
    """Nova dials a host by its service's name to fetch an image that Glance has lost."""
    names = (os.environ["NODE_NAME"], pod.path(layout.SERVICE).read_text().lower())
    return list(dict.fromkeys(filter(_DNS_NAME.fullmatch, names)))


def _tend(pod: Pod, api: Api, order: Order) -> None:
    held = issued.load(pod)
    if held and held.order == order:
        _publish(pod, held)
    if reason := _reason_to_renew(held, order):
        say(f"asking {order.issuer['kind']} {order.issuer['name']} for a certificate: {reason}")
        fresh = _obtain(pod, api, order)
        _publish(pod, fresh)
        covers = ", ".join([*order.names, order.address])
        say(f"got a certificate for {covers}, valid until {time.ctime(fresh.expires)}")


def _publish(pod: Pod, held: Issued) -> None:
    issued.store(pod, held, _authorities(pod, held))
    # The probe goes by this date, so it fails in time even while this program waits or hangs.
    pod.write(layout.GOOD_UNTIL, str(held.moment(_OVERDUE_AT)))


def _reason_to_renew(held: Issued | None, order: Order) -> str | None:
    if held is None:
        return "the node has none"
    before, after = dataclasses.asdict(held.order), dataclasses.asdict(order)
    if changed := [key for key in after if after[key] != before[key]]:
        return f"a change of {' and '.join(changed)}"
    if time.time() >= held.moment(_RENEW_AT):
        return "half of the last one's life is over"
    return None


def _obtain(pod: Pod, api: Api, order: Order) -> Issued:
    key, csr = pem.new_request(order.names, order.address)
    chain, root = sign(pod, api, csr, order.issuer, order.lifetime)
    try:
        # libvirt looks for intermediates in the CA's file alone.
        certificate, *authorities = pem.certificates_in(chain, root)
        expires = pem.expiry(certificate)
    except ValueError:
        raise Failure("the issuer's answer holds no certificate") from None
    fresh = Issued(order, key, certificate, "".join(authorities), time.time(), expires)
    trusted = _authorities(pod, fresh)
    if not trusted:
        raise Failure("the issuer names no CA; set libvirt.certificates.cert_manager.ca_config_map")

    def check() -> None:
        if fault := fresh.fault(pod, trusted):
            early = "not yet valid" in fault
            raise (NotYet if early else Failure)(f"the issued certificate is of no use: {fault}")

    pod.retry(check, _CLOCK_SKEW)
    return fresh


def _authorities(pod: Pod, held: Issued) -> str:
    bundle = pod.path(f"{layout.TRUSTED}/ca.crt")
    more = bundle.read_text(errors="replace") if bundle.exists() else ""
    return "".join(pem.certificates_in(held.authorities, more))
