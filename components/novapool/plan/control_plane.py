"""What the control plane, which novapool does not deploy, must have for this fleet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from novapool.base.words import name_some
from novapool.fleet.features.feature import NOVA_SERVICES, Context, Need, Service, scheduler_filter
from novapool.plan.model import Plan

Needs = Mapping[Service, Sequence[Need]]


def control_plane_needs(plan: Plan, only: str | None = None) -> Needs:
    """By service, with one entry for each option. Where pools contradict, the first one's."""
    merged: dict[Service, dict[str, list[Need]]] = {service: {} for service in get_args(Service)}
    for need in (*_of_fleet(plan), *(need for _, _, need in _of_pools(plan))):
        for service in need.services:
            known = merged[service].setdefault(need.option or need.why, [])
            if need.form == "items" or all(other.subject != need.subject for other in known):
                known.append(need)
    return {
        service: [_joined(needs) for needs in options.values()]
        for service, options in merged.items()
        if options and only in (None, service)
    }


def contradictions(plan: Plan) -> Iterator[tuple[str, str, list[str]]]:
    """Each option for which pools need different values, with the feature's key and the pools."""
    wanted = defaultdict[tuple[str, str, str], dict[str, tuple[str, ...]]](dict)
    for pool, key, need in _of_pools(plan):
        if need.option and need.form != "items":
            wanted[need.option, need.subject, key][pool] = need.values
    for (option, subject, key), values in wanted.items():
        if len(set(values.values())) > 1:
            yield "[{}] {} {}".format(*option.split("."), subject).strip(), key, list(values)


def to_json(needs: Needs) -> dict[str, list[dict[str, Any]]]:
    return {service: [_entry(need) for need in listed] for service, listed in needs.items()}


def _entry(need: Need) -> dict[str, Any]:
    if not need.option:
        return {"why": need.why}
    section, option = need.option.split(".")
    place = {"section": section, "option": option}
    return {"why": need.why, **place, "form": need.form, "values": list(need.values)}


def _joined(needs: Sequence[Need]) -> Need:
    return needs[0]._replace(
        why="; ".join(dict.fromkeys(need.why for need in needs)),
        values=tuple(dict.fromkeys(value for need in needs for value in need.values)),
    )


def _of_pools(plan: Plan) -> Iterator[tuple[str, str, Need]]:
    for pool in plan.pools.values():
        context = Context(pool.settings, plan.fleet.release.nova)
        for key, feature in pool.settings.set_features():
            yield from ((pool.name, key, need) for need in feature.needs(context))


def _of_fleet(plan: Plan) -> Iterator[Need]:
    spec = plan.fleet.spec
    yield Need(
        ("scheduler",),
        "new hosts get guests only once they are mapped; or run "
        "`nova-manage cell_v2 discover_hosts` after each `up` that adds some",
        "scheduler.discover_hosts_in_cells_interval",
        ("60",),
    )
    why = "hosts of two releases during an upgrade"
    yield Need(NOVA_SERVICES, why, "upgrade_levels.compute", ("auto",))
    bus = spec.control_plane.message_bus
    for name, is_on in bus.stated_options.items() if bus else ():
        if is_on:
            option = f"oslo_messaging_rabbit.{name}"
            yield Need(NOVA_SERVICES, "the kind of queue that the hosts declare", option, ("true",))
    if any(not flavor.require_traits for flavor in spec.flavors.values()):
        yield scheduler_filter("AggregateInstanceExtraSpecsFilter", "flavors tied to aggregates")
    if any(map(_has_numa, (flavor.extra_specs for flavor in spec.flavors.values()))):
        yield scheduler_filter("NUMATopologyFilter", "flavors with a NUMA topology")
    if any(pool.isolated for pool in plan.pools.values()):
        option = "scheduler.enable_isolated_aggregate_filtering"
        yield Need(("scheduler",), "isolated pools", option, ("true",))
    serves_vnc = any(pool.settings.vnc.enabled for pool in plan.pools.values())
    if spec.libvirt.vnc_tls or (serves_vnc and spec.libvirt.consoles_need_tls):
        why = "consoles with TLS, and those of guests that were started without it"
        yield Need(("novncproxy",), why, "vnc.auth_schemes", ("vencrypt,none",))
        trusted = "the hosts' CA"
        if spec.libvirt.qemu_certificate == "own":
            trusted = "the fleet's CA for guests (see docs/tls.md) and the hosts' CA"
        signer = "the proxy's own CA" if spec.libvirt.vnc_ca_config_map else "the hosts' CA"
        yield Need(
            ("novncproxy",),
            f"Give `[vnc] vencrypt_ca_certs` {trusted}, and `vencrypt_client_cert` and "
            f"`vencrypt_client_key` a certificate from {signer}.",
        )
    if plan.zones:
        unzoned = any(host.runs_compute and not host.zone for host in plan.hosts.values())
        yield Need(
            ("api",),
            "Leave `[DEFAULT] default_schedule_zone` unset, or name one of "
            f"{name_some(plan.zones)}"
            + (" or the default zone." if unzoned else "; no host of this fleet is in `nova`."),
        )


def _has_numa(specs: Mapping[str, str]) -> bool:
    pinned = specs.get("hw:cpu_policy") in ("dedicated", "mixed")
    return pinned or any(key.startswith(("hw:numa_", "hw:mem_page_size")) for key in specs)
