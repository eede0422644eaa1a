"""A Cinder driver whose volumes are plain files, which tgtd exports over iSCSI.

A target admits only the initiators that are attached, by name, as a storage array does. So two
hosts with one name would cut each other off at the end of a migration.
"""

import subprocess
from pathlib import Path
from typing import Any

from cinder.volume import driver

_FOLDER = Path("/lab/volumes")


class Driver(driver.VolumeDriver):  # type: ignore[misc]
    def check_for_setup_error(self) -> None:
        _FOLDER.mkdir(exist_ok=True)

    def get_volume_stats(self, refresh: bool = False) -> dict[str, object]:
        return {
            "volume_backend_name": "iscsi",
            "vendor_name": "lab",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "total_capacity_gb": 100,
            "free_capacity_gb": 100,
        }

    def create_volume(self, volume: Any) -> None:
        with (_FOLDER / volume.id).open("wb") as file:
            file.truncate(volume.size << 30)
        _tgtadm(volume, "target", "new", "--targetname", _target(volume))
        _tgtadm(volume, "logicalunit", "new", "--lun=1", f"--backing-store={_FOLDER / volume.id}")

    def delete_volume(self, volume: Any) -> None:
        _tgtadm(volume, "target", "delete", "--force")
        (_FOLDER / volume.id).unlink()

    def initialize_connection(self, volume: Any, connector: Any) -> dict[str, object]:
        if (
            f" {connector['initiator']}\n"
            not in _tgtadm(volume, "target", "show").partition("ACL information")[2]
        ):
            _tgtadm(volume, "target", "bind", "--initiator-name", connector["initiator"])
        portal = f"{self.configuration.target_ip_address}:3260"
        place = {"target_portal": portal, "target_iqn": _target(volume), "target_lun": 1}
        return {"driver_volume_type": "iscsi", "data": place | {"volume_id": volume.id}}

    def terminate_connection(self, volume: Any, connector: Any, **_options: object) -> None:
        if connector:
            _tgtadm(volume, "target", "unbind", "--initiator-name", connector["initiator"])

    def create_export(self, *_arguments: object) -> None:
        """A volume is exported for as long as it exists."""

    ensure_export = remove_export = create_export


def _target(volume: Any) -> str:
    return f"iqn.2010-10.org.openstack:{volume.id}"


def _tgtadm(volume: Any, mode: str, operation: str, *options: str) -> str:
    number = int(volume.id[:7], 16) + 1
    command = ["tgtadm", "--lld=iscsi", f"--mode={mode}", f"--op={operation}", f"--tid={number}"]
    return subprocess.check_output([*command, *options], text=True)
