"""From another deployment's nova.conf options to features and `nova_conf`.

`import-mosk` and `adopt` both go this way. No answer quotes a value.
"""

import re
from typing import Any, Protocol

from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import SettingOption, as_list, declared
from novapool.fleet.nova_conf import NAME, Place, read_value
from novapool.fleet.nova_options.owners import owner_of
from novapool.fleet.nova_options.registry import registry
from novapool.fleet.nova_options.review import references, review_option
from novapool.fleet.nova_options.secrets import is_secret
from novapool.fleet.releases import Release

Blocks = dict[str, dict[str, Any]]
"""Features by their keys, as a fleet file writes them."""

# Charts give one nova.conf to all of Nova's services.
_CONTROL_PLANE = (
    "api_database",
    "conductor",
    "cors",
    "database",
    "filter_scheduler",
    "keystone_authtoken",
    "quota",
    "scheduler",
    "wsgi",
)
_READ_BY_COMPUTE = ("filter_scheduler", "track_instance_changes")
_MOUNT_PASSWORD = re.compile(r"\bpass=[^\s,]")


class Source(Protocol):
    def find(self, option: SettingOption) -> Any:
        """The value for one setting, or None."""

    def refuse(self, message: str) -> None:
        """Report that the value last found is not carried over."""


def read_features(source: Source) -> Blocks:
    blocks: Blocks = {}
    for key, feature in FEATURES.items():
        for name, option in declared(feature).items():
            try:
                if (raw := source.find(option)) not in (None, ""):
                    value = feature.model_validate({name: raw})
                    data = value.model_dump(mode="json", exclude_unset=True)
                    blocks.setdefault(key, {}).update(data)
            except (ValueError, TypeError, AttributeError, RecursionError):
                source.refuse(f"it has a form that `{key}.{name}` cannot hold")
    return blocks


def unescaped(value: Any) -> Any:
    """oslo.config reads `$$` and `\\$` as a dollar sign, which a fleet file writes plainly."""
    if isinstance(value, list):
        return [unescaped(each) for each in value]
    return value.replace("\\$", "$$").replace("$$", "$") if isinstance(value, str) else value


def hazard(place: Place, value: Any, release: Release) -> str | None:
    """Why no setting may take the value."""
    known, texts = registry(release.nova), tuple(map(str, as_list(value)))
    mounts_with_password = any(map(_MOUNT_PASSWORD.search, texts))
    if mounts_with_password or is_secret(known, place, value if isinstance(value, str) else texts):
        remedy = "" if owner_of(known, place) else "; write `{secret: NAME}` for it in `nova_conf`"
        return f"is a secret{remedy}"
    for name in references(known, place, texts):
        return f"holds `${name}`, which a fleet file cannot substitute"
    return None


def objection(place: Place, value: Any, release: Release) -> str | None:
    """Why an option that no setting took cannot go into `nova_conf`."""
    if owner := owner_of(registry(release.nova), place):
        return f"belongs to `{owner.setting}`" if owner.setting else "belongs to the pod"
    if place[0] in _CONTROL_PLANE and place != _READ_BY_COMPUTE:
        return "is for the control plane"
    try:
        raw = read_value(value)
    except ValueError:
        raw = None
    if not isinstance(raw, str | tuple):
        return "is neither one line of text nor a list of them"
    if found := hazard(place, value, release):
        return found
    if not (re.fullmatch(NAME, place[0]) and re.fullmatch(NAME, place[1])):
        return "is no option's name"
    remarks = (each for each in review_option(place, raw, release) if each.topic != "deprecated")
    return next((each.text for each in remarks), None)
