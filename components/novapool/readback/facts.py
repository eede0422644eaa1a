"""What resources do not say: the hosts' CPUs and labels, the release, and the waivers."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novapool.fleet import FleetError, fleet_from_data, load_fleet
from novapool.fleet.load import read_fleet
from novapool.fleet.releases import RELEASES
from novapool.plan import Plan, build_plan

_NO_HOSTS = {"version": 1, "openstack_release": RELEASES[-1].name, "hosts": {}}


@dataclass(frozen=True)
class Facts:
    plan: Plan
    """The file's own plan. It says what is intended, and the resources say what is deployed."""
    from_fleet_file: bool = False
    problems: tuple[str, ...] = ()
    """Why there are no facts."""


def no_facts(*problems: str) -> Facts:
    return Facts(build_plan(fleet_from_data(_NO_HOSTS)), problems=problems)


def load_facts(settings: Mapping[str, Any], root: Path) -> Facts:
    """Reads the `facts` policy's settings, whose `file` is relative to `root`. It never raises."""
    if not settings.get("file"):
        return no_facts("the pack's configuration names no `file` of host facts")
    path = root / settings["file"]
    given = {key: settings[key] for key in ("openstack_release", "waivers") if key in settings}
    try:
        data = read_fleet(path).data
        if not (isinstance(data, dict) and isinstance(data.get("version"), str)):
            return Facts(build_plan(fleet_from_data(_NO_HOSTS | given | {"hosts": str(path)})))
        fleet, extra = load_fleet(path), fleet_from_data(_NO_HOSTS | given).spec
    except FleetError as error:
        return no_facts(*(str(each).replace("<fleet>", "settings") for each in error.problems))
    update: dict[str, Any] = {"waivers": fleet.spec.waivers + extra.waivers}
    if "openstack_release" in given:
        update["openstack_release"] = extra.openstack_release
    fleet = dataclasses.replace(fleet, spec=fleet.spec.model_copy(update=update))
    return Facts(build_plan(fleet), from_fleet_file=True)
