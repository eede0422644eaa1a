"""Runs on a Nova's interpreter, from Python 3.9 on: prints its options as JSON, without help."""

from __future__ import annotations

import importlib
import json
import re
import sys
import warnings
from collections.abc import Iterator
from importlib import metadata
from typing import Any

# The libraries whose options nova-compute reads from its own configuration.
_NAMESPACES = re.compile(
    r"nova\.conf|castellan\.config|keystonemiddleware\.auth_token|os_brick.*|os_vif|osprofiler"
    r"|oslo\.(cache|concurrency|config|limit|log|messaging|middleware|policy|reports)"
    r"|oslo\.(service\.(periodic_task|service)|versionedobjects)"
)
_PRIVILEGED = (
    "nova.privsep",
    "os_brick.privileged",
    "vif_plug_ovs.privsep",
    "vif_plug_linux_bridge.privsep",
)
_TYPES = {
    "String": "text",
    "MultiString": "text",
    "Boolean": "boolean",
    "Integer": "integer",
    "Port": "integer",
    "Float": "number",
    "List": "list",
    "Dict": "pairs",
    "URI": "url",
    "IPAddress": "address",
    "Hostname": "host",
    "HostAddress": "host",
    "HostDomain": "host",
}


def _options(packages: dict[str, str]) -> Iterator[tuple[str, Any]]:
    for package in sorted(metadata.distributions(), key=lambda each: each.metadata["Name"]):
        for entry in package.entry_points:
            if entry.group == "oslo.config.opts" and _NAMESPACES.fullmatch(entry.name):
                packages[package.metadata["Name"]] = package.version
                for group, options in entry.load()():
                    section = getattr(group, "name", group) or "DEFAULT"
                    if not section.startswith("sample_"):  # oslo.config's examples
                        yield from ((section, option) for option in options)
    for name in ("keystoneauth1", "oslo.privsep"):
        packages[name] = metadata.version(name)
    yield from _privileged_helpers()
    yield from _dynamic("devices", "enabled_mdev_types")
    yield from _dynamic("neutron", "physnets")
    yield from _logins()


def _privileged_helpers() -> Iterator[tuple[str, Any]]:
    contexts = importlib.import_module("oslo_privsep.priv_context")
    for name in _PRIVILEGED:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError:  # os-vif has dropped its Linux bridge plugin.
            continue
        for context in vars(module).values():
            if isinstance(context, contexts.PrivContext):
                yield from ((context.cfg_section, option) for option in contexts.OPTS)


def _dynamic(section: str, listing: str) -> Iterator[tuple[str, Any]]:
    """The sections that Nova adds for the names in one option."""
    module = importlib.import_module(f"nova.conf.{section}")
    conf = importlib.import_module("nova.conf").CONF
    fixed = set(conf._groups)
    conf.set_override(listing, ["*"], section)
    module.register_dynamic_opts(conf)
    for name in conf._groups.keys() - fixed:
        yield from ((name, each["opt"]) for each in conf._groups[name]._opts.values())


def _logins() -> Iterator[tuple[str, Any]]:
    """What a section with an `auth_type` can hold besides, depending on that type."""
    loading = importlib.import_module("keystoneauth1.loading")
    loaders = loading.get_available_plugin_loaders()
    for name in sorted(loaders):
        yield from (("<login>", each) for each in loading.get_auth_plugin_conf_options(name))


def _describe_type(kind: Any) -> dict[str, Any]:
    item = getattr(kind, "item_type", None)
    found = {
        "type": _TYPES.get(type(kind).__name__, "text"),
        "choices": [str(each) for each in getattr(kind, "choices", None) or () if each is not None],
        "any_case": getattr(kind, "ignore_case", None) or None,
        "least": getattr(kind, "min", None),
        "most": getattr(kind, "max", None),
        "pattern": getattr(getattr(kind, "regex", None), "pattern", None),
        "longest": getattr(kind, "max_length", None) or None,
        "schemes": list(getattr(kind, "schemes", None) or ()),
        "item": item and _describe_type(item),
    }
    return {key: value for key, value in found.items() if value not in (None, [], {"type": "text"})}


def _describe(section: str, option: Any) -> dict[str, Any]:
    earlier = {
        (each.group or section, (each.name or option.dest).replace("-", "_"))
        for each in option.deprecated_opts
    }
    flags = {
        "repeats": option.multi,
        "secret": option.secret,
        "deprecated": option.deprecated_for_removal,
        "formerly": sorted(earlier - {(section, option.dest)}),
    }
    return _describe_type(option.type) | {key: value for key, value in flags.items() if value}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    del sys.argv[1:]
    versions: dict[str, str] = {}
    sections: dict[str, dict[str, Any]] = {}
    for place, each in _options(versions):
        described = _describe(place, each)
        # Login plugins share names, and not all of them mark a password as one.
        known = sections.setdefault(place, {}).setdefault(each.dest, described)
        if each.secret:
            known["secret"] = True
    print(json.dumps({"packages": versions, "sections": sections}))
