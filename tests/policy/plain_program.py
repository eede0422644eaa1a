"""A Pulumi program that knows nothing of novapool: it registers what resources.json lists.

Pulumi names the ConfigMaps, and the DaemonSets refer to them through outputs.
"""

import json
from pathlib import Path

import pulumi_kubernetes as k8s
import pulumi_openstack as openstack

namespace = k8s.core.v1.Namespace("plain").metadata.name
names = {}
for type, name, props in json.loads(Path("resources.json").read_text()):
    match type.rpartition(":")[2]:
        case "ConfigMap":
            made = k8s.core.v1.ConfigMap(
                name, metadata={"namespace": namespace}, data=props["data"]
            )
            names[name] = made.metadata.name
        case "DaemonSet":
            source = props["spec"]["template"]["spec"]["volumes"][0]["configMap"]
            source["name"] = names.get(source["name"], source["name"])
            metadata = {"name": name, "namespace": namespace}
            k8s.apps.v1.DaemonSet(name, metadata=metadata, spec=props["spec"])
        case "NodePatch":
            k8s.core.v1.NodePatch(name, **props)
        case "AggregateV2":
            openstack.compute.AggregateV2(name, **props)
