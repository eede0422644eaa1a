"""The floor for `pulumi up`: a Pulumi program that registers the resources in resources.json.

They come from a stack's state, so it plans, renders, reads and waits for nothing.
"""

import json
import re
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
import pulumi_openstack as openstack

_SECRET = "4dabf18193072939515e22adb298388d"


def _value(saved: dict[str, Any]) -> Any:
    return pulumi.Output.secret(json.loads(saved["plaintext"])) if _SECRET in saved else saved


def _register(saved: dict[str, Any], made: dict[str, Any]) -> pulumi.Resource:
    kind, name, inputs = saved["type"], saved["urn"].rpartition("::")[2], saved.get("inputs", {})
    options = pulumi.ResourceOptions(
        parent=made.get(saved["parent"]),
        provider=made.get(saved.get("provider", "").rpartition("::")[0]),
        depends_on=[made[urn] for urn in saved.get("dependencies", ())],
        additional_secret_outputs=saved.get("additionalSecretOutputs"),
    )
    package, module, type_name = kind.split(":")
    if module == "providers":
        options.version = inputs.pop("version")
        return pulumi.ProviderResource(type_name, name, inputs, options)
    if not saved.get("custom"):
        component = pulumi.ComponentResource(kind, name, None, options)
        component.register_outputs(saved.get("outputs", {}))
        return component
    group = module.partition("/")[0].partition(".")[0]
    classes = getattr(k8s, group).v1 if package == "kubernetes" else getattr(openstack, group)
    arguments = {
        re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key): value
        for key, value in inputs.items()
        if not key.startswith("__")
    }
    arguments.get("metadata", {}).pop("__defaults", None)
    resource: pulumi.Resource = getattr(classes, type_name)(name, **arguments, opts=options)
    return resource


def main() -> None:
    stack, *resources = json.loads(Path("resources.json").read_text(), object_hook=_value)
    made: dict[str, Any] = {}
    for saved in resources:
        made[saved["urn"]] = _register(saved, made)
    for key, value in stack.get("outputs", {}).items():
        pulumi.export(key, value)


if __name__ == "__main__":
    main()
