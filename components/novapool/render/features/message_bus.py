"""The way to the cell's RabbitMQ."""

from functools import partial
from urllib.parse import quote

from novapool.fleet import Fleet
from novapool.fleet.control_plane import ALL_QUORUM_SINCE, MessageBus
from novapool.fleet.raw_conf import section_of
from novapool.node import layout
from novapool.node.bus import QUORUM, SECTION, companions
from novapool.plan import PoolPlan
from novapool.render.features.apis import ca_file
from novapool.render.part import Part, step
from novapool.render.workload import SecretOption


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    bus = fleet.spec.control_plane.bus_of(pool.settings.cell)
    if bus is None:
        return Part()
    own_ca = ca_file(fleet.spec.control_plane)
    url = SecretOption("DEFAULT", "transport_url", bus.password_secret, partial(_url, bus))
    stated = bus.stated_options
    if fleet.release.nova < ALL_QUORUM_SINCE.nova:
        stated = {name: value for name, value in stated.items() if name == QUORUM}
    raw = section_of(pool.settings.nova_conf, SECTION).keys() - {QUORUM}
    queues = {k: v for k, v in (stated | companions(stated)).items() if k not in raw}
    setting = fleet.spec.control_plane.key_of_bus(pool.settings.cell)
    trust = [step("system_ca")] if bus.tls and not own_ca else []
    return Part(
        options={
            SECTION: {
                "ssl": bus.tls or None,
                # Without a CA file, oslo.messaging accepts any certificate.
                "ssl_ca_file": (own_ca or layout.SYSTEM_CA) if bus.tls else None,
                **queues,
            }
        },
        secret_options=[url],
        start=[*trust, step("bus", setting=setting, raw=sorted(raw))],
    )


def _url(bus: MessageBus, password: str) -> str:
    if "/" in password:
        # oslo.messaging hands it to kombu unescaped, and the traceback shows how it starts.
        raise ValueError(
            f"the secret {bus.password_secret} holds a slash, with which Nova's RabbitMQ driver "
            "cannot connect"
        )
    account = f"{quote(bus.user, safe='')}:{quote(password, safe='')}"
    port = 5671 if bus.tls else 5672
    hosts = (host if ":" in host.rpartition("]")[2] else f"{host}:{port}" for host in bus.hosts)
    nodes = ",".join(f"{account}@{host}" for host in hosts)
    return f"rabbit://{nodes}/{quote(bus.virtual_host, safe='')}"
