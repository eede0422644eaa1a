"""Empty databases, migrated once into the cache and copied into each new lab."""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from lab import tools
from lab.cloud import config
from lab.ports import Ports, url
from lab.tools.cache import cached, digest, run

_DATABASES = ("keystone", "placement", "glance", "nova_api", "cell0", "cell1")

# For each management command and its configuration file, the steps in order.
_MIGRATIONS = {
    ("nova-manage", "nova.conf"): [
        "api_db sync",
        f"cell_v2 map_cell0 --database_connection {config.database_url('cell0')}",
        "cell_v2 create_cell --name cell1",
        "db sync",
    ],
    ("keystone-manage", "keystone.conf"): [
        "db_sync",
        f"bootstrap --bootstrap-password {config.PASSWORD} --bootstrap-region-id {config.REGION}",
    ],
    ("glance-manage", "glance-api.conf"): ["db_sync"],
    ("placement-manage", "placement.conf"): ["db sync"],
}


def template() -> Path:
    programs = tools.openstack_python().parent

    def install(entry: Path) -> None:
        entry.mkdir()
        config.write_service_files(entry, Ports.free())
        for name in _DATABASES:
            with closing(sqlite3.connect(entry / f"{name}.db")) as database:
                database.execute("PRAGMA journal_mode=wal")

        def migrate(service: tuple[str, str]) -> None:
            program, file = service
            for step in _MIGRATIONS[service]:
                command = [str(programs / program), "--config-file", file, *step.split()]
                run(entry, command, cwd=entry, environment=config.service_environment(entry))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(migrate, _MIGRATIONS))

    key = f"databases-{digest(programs.parent.name, repr(_MIGRATIONS))}"
    return cached(key, "creating OpenStack's databases", install)


def create_databases(directory: Path, ports: Ports) -> None:
    # With the write-ahead logs, which may hold the last migrations.
    for pattern in ("*.db", "*.db-wal"):
        for file in template().glob(pattern):
            shutil.copy(file, directory)
    catalog = [
        ("keystone", "identity", url(ports.keystone, "/v3")),
        ("placement", "placement", url(ports.placement)),
        ("glance", "image", url(ports.glance)),
        ("neutron", "network", url(ports.neutron)),
        ("nova", "compute", url(ports.nova, "/v2.1")),
    ]
    add_to_catalog(directory, catalog)


def add_to_catalog(directory: Path, catalog: list[tuple[str, str, str]]) -> None:
    """Written directly, so that the services can all start at once and find each other."""
    with closing(sqlite3.connect(directory / "keystone.db")) as database, database:
        for name, kind, address in catalog:
            service = uuid.uuid4().hex
            database.execute(
                "INSERT INTO service (id, type, enabled, extra) VALUES (?, ?, 1, ?)",
                (service, kind, json.dumps({"name": name})),
            )
            database.executemany(
                "INSERT INTO endpoint (id, service_id, interface, url, region_id, enabled, extra)"
                " VALUES (?, ?, ?, ?, ?, 1, '{}')",
                [
                    (uuid.uuid4().hex, service, interface, address, config.REGION)
                    for interface in ("public", "internal")
                ],
            )


def fill_aggregates(directory: Path, members: Mapping[str, Sequence[str]]) -> None:
    """Writes what Nova's API would, without its checks, for hosts that are in no aggregate."""
    pairs = [(host, name) for name, hosts in members.items() for host in hosts]
    with closing(sqlite3.connect(directory / "nova_api.db", timeout=30)) as database, database:
        database.execute("ATTACH ? AS placement", (str(directory / "placement.db"),))
        database.executemany(
            "INSERT INTO aggregate_hosts (host, aggregate_id)"
            " SELECT ?, id FROM aggregates WHERE name = ?",
            pairs,
        )
        database.execute(
            "INSERT OR IGNORE INTO placement.placement_aggregates (uuid)"
            " SELECT uuid FROM aggregates"
        )
        database.executemany(
            "INSERT INTO placement.resource_provider_aggregates"
            " (resource_provider_id, aggregate_id)"
            " SELECT provider.id, mirror.id FROM placement.resource_providers provider,"
            " aggregates JOIN placement.placement_aggregates mirror"
            " ON mirror.uuid = aggregates.uuid"
            " WHERE provider.name = ? AND aggregates.name = ?",
            pairs,
        )
