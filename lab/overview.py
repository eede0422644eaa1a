"""What a lab holds, read back from the Kubernetes and Nova APIs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from lab.cluster.api import Api, is_ready
from lab.handle import Lab


def tables(lab: Lab) -> list[Table]:
    api = Api(lab.kubeconfig.parent)
    with lab.openstack() as cloud:
        aggregates = list(cloud.compute.aggregates())
        zones: dict[str, set[str]] = defaultdict(set)
        for service in cloud.compute.services(binary="nova-compute"):
            zones[service.availability_zone].add(service.host)
        flavors = list(cloud.compute.flavors(get_extra_specs=True))
    return [
        _daemon_sets(api),
        _pods(api),
        _table(
            "Nova: aggregates",
            ("name", "zone", "hosts"),
            ((each.name, each.availability_zone or "", _names(each.hosts)) for each in aggregates),
        ),
        _table(
            "Nova: availability zones",
            ("name", "hosts"),
            ((zone, _names(hosts)) for zone, hosts in zones.items()),
        ),
        _table(
            "Nova: flavors",
            ("name", "extra specs"),
            ((each.name, _pairs(each.extra_specs)) for each in flavors),
        ),
    ]


def _daemon_sets(api: Api) -> Table:
    rows = (
        (
            each["metadata"]["namespace"],
            each["metadata"]["name"],
            f"{each['status']['numberReady']}/{each['status']['desiredNumberScheduled']}",
            each["spec"]["updateStrategy"]["type"],
        )
        for each in api.call("GET", "/apis/apps/v1/daemonsets")["items"]
    )
    return _table("Kubernetes: DaemonSets", ("namespace", "name", "ready", "updates"), rows)


def _pods(api: Api) -> Table:
    nodes = api.call("GET", "/api/v1/nodes")["items"]
    pods: dict[str, list[str]] = {node["metadata"]["name"]: [] for node in nodes}
    for pod in api.call("GET", "/api/v1/pods")["items"]:
        shown = pod["metadata"]["name"] + ("" if is_ready(pod) else " (not ready)")
        pods.setdefault(pod["spec"].get("nodeName", "(none)"), []).append(shown)
    rows = ((node, _names(names)) for node, names in pods.items())
    return _table("Kubernetes: pods by node", ("node", "pods"), rows)


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, title=title, title_justify="left", box=box.ROUNDED, min_width=30)
    for row in sorted(map(tuple, rows)):
        table.add_row(*map(Text, row))
    return table


def _names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _pairs(values: Mapping[str, str]) -> str:
    return "\n".join(f"{key}={value}" for key, value in sorted(values.items()))
