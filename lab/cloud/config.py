"""The configuration files of the services and of their clients.

Paths in them are relative: every service runs in the directory that holds the files.
"""

import base64
import configparser
import json
import os
import shutil
from pathlib import Path

from lab import environment, tools
from lab.ports import Ports, url

PASSWORD = "lab-admin-Zq7xK2v9"
REGION = "RegionOne"

Sections = dict[str, dict[str, object]]


def credentials(ports: Ports) -> dict[str, str]:
    return {
        "auth_url": url(ports.keystone, "/v3"),
        "username": "admin",
        "password": PASSWORD,
        "project_name": "admin",
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def service_environment(directory: Path) -> dict[str, str]:
    services = ("KEYSTONE", "PLACEMENT", "GLANCE", "NOVA")
    directories = {f"OS_{service}_CONFIG_DIR": str(directory) for service in services}
    return environment.for_lab_module() | directories


def write_clouds_yaml(path: Path, ports: Ports) -> None:
    cloud = {"auth": credentials(ports), "region_name": REGION, "identity_api_version": "3"}
    path.write_text(json.dumps({"clouds": {"lab": cloud}}, indent=2))


def write_service_files(directory: Path, ports: Ports) -> None:
    shipped = tools.openstack_python().parent.parent / "etc"
    shutil.copy(shipped / "nova/api-paste.ini", directory)
    shutil.copy(shipped / "glance/glance-api-paste.ini", directory)
    keys = directory / "fernet"
    keys.mkdir(mode=0o700)
    for name in ("0", "1"):
        (keys / name).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))

    auth, tokens = account(ports), token_check(ports)
    files = {
        "keystone.conf": _keystone(),
        "placement.conf": {
            "placement_database": database("placement"),
            "keystone_authtoken": tokens,
        },
        "glance-api.conf": _glance(directory) | {"keystone_authtoken": tokens},
        "nova.conf": _nova(directory, auth) | {"keystone_authtoken": tokens},
    }
    for name, sections in files.items():
        write_ini(directory / name, sections)


def write_ini(path: Path, sections: Sections) -> None:
    """Set these options in the file, and keep its others."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(path)
    parser.read_dict(sections)
    with path.open("w") as file:
        parser.write(file)


def account(ports: Ports) -> dict[str, object]:
    """The section with which one service logs in to another."""
    return {"auth_type": "password", "region_name": REGION, **credentials(ports)}


def token_check(ports: Ports) -> dict[str, object]:
    auth = account(ports)
    return auth | {"www_authenticate_uri": auth["auth_url"], "interface": "public"}


def database_url(name: str) -> str:
    return f"sqlite:///{name}.db?timeout=30"


def database(name: str) -> dict[str, object]:
    return {"connection": database_url(name), "sqlite_synchronous": False}


def _keystone() -> Sections:
    keys: dict[str, object] = {"key_repository": "fernet"}
    return {
        "database": database("keystone"),
        "identity": {"password_hash_rounds": 4},
        "cache": {"enabled": True, "backend": "oslo_cache.dict"},
        "fernet_tokens": keys,
        "fernet_receipts": keys,
        "credential": keys,
    }


def _glance(directory: Path) -> Sections:
    stores = ("images", "os_glance_staging_store", "os_glance_tasks_store")
    return {
        "DEFAULT": {"enabled_backends": "images:file"},
        "database": database("glance"),
        "glance_store": {"default_backend": "images"},
        "paste_deploy": {"flavor": "keystone", "config_file": directory / "glance-api-paste.ini"},
        **{store: {"filesystem_store_datadir": directory / store} for store in stores},
    }


def _nova(directory: Path, auth: dict[str, object]) -> Sections:
    filters = (
        "ComputeFilter",
        "AggregateInstanceExtraSpecsFilter",
        "ComputeCapabilitiesFilter",
        "ImagePropertiesFilter",
        "ServerGroupAntiAffinityFilter",
        "ServerGroupAffinityFilter",
    )
    return {
        "DEFAULT": {
            "host": "controller",
            "my_ip": "127.0.0.1",
            "state_path": directory,
            "transport_url": "fake:/",
            "compute_driver": "fake.FakeDriver",
            # An idle lab does nothing: no periodic tasks, and no heartbeats to miss.
            "periodic_enable": False,
            "report_interval": 0,
            "service_down_time": 365 * 86400,
        },
        "api_database": database("nova_api"),
        "database": database("cell1"),
        "filter_scheduler": {"enabled_filters": ",".join(filters), "track_instance_changes": False},
        "quota": {"driver": "nova.quota.NoopQuotaDriver"},
        "oslo_concurrency": {"lock_path": directory / "locks"},
        "oslo_messaging_notifications": {"driver": "noop"},
        "vnc": {"enabled": False},
        "placement": auth,
        "neutron": auth,
    }
