"""`novapool adopt`: a fleet file from a running cloud."""

from pathlib import Path
from typing import Annotated

import typer

from novapool.base.words import printable
from novapool.cli import live, output


def adopt(
    fleet: Annotated[
        Path,
        typer.Argument(metavar="FLEET", help="The fleet file to write. hosts.yaml goes beside it."),
    ],
    release: Annotated[str, typer.Option(help="The cloud's release, by number or code name.")],
    name: Annotated[str | None, typer.Option(help="The fleet's name.")] = None,
    selector: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only hosts whose Node has all such labels."),
    ] = None,
    kubernetes: Annotated[
        bool, typer.Option(help="Also read the Nodes, and the pods that run there now.")
    ] = True,
    stack: live.StackOption = None,
    parallel: live.ParallelOption = 16,
    timeout: live.TimeoutOption = 60,
) -> None:
    """Write a fleet file that keeps a running cloud's hosts, aggregates and zones as they are."""
    from novapool.cloud.cluster import Cluster
    from novapool.cloud.libvirt_pods import Limits
    from novapool.cloud.nova import Nova
    from novapool.importers.adoption.survey import adopt

    pairs = [each.partition("=") for text in selector or () for each in text.split(",")]
    if not all(key and sign for key, sign, _ in pairs):
        output.refuse_input(["--selector takes KEY=VALUE"])
    if pairs and not kubernetes:
        output.refuse_input(["--selector matches Nodes, which --no-kubernetes does not read"])
    keys = {"version": 1, **({"name": name} if name else {}), "openstack_release": release}
    with live.refusing():
        cluster, cloud = live.connections(stack)
        notes = adopt(
            fleet,
            keys,
            Nova(cloud),
            Cluster(cluster) if kubernetes else None,
            {key: value for key, _, value in pairs},
            Limits(parallel, timeout),
            live.progress("reading libvirt"),
        )
    for note in notes:
        print(printable(f"- {note}"))
    print(printable(f"{fleet} was written. Run `novapool check` on it, then `pulumi preview`."))
