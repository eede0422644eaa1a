"""The options that the commands on a running fleet share. It imports no client."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from novapool.base.data import grouped
from novapool.cli import output
from novapool.fleet import load_fleet
from novapool.fleet.features import FEATURES
from novapool.fleet.schema import Selector
from novapool.fleet.validation import suggestion
from novapool.plan import Plan, build_plan
from novapool.plan.migration.aspects import DOUBTS
from novapool.plan.selection import selected, selector_faults
from novapool.rules.outcomes import HOST_LOST_FLAG
from novapool.schedule.model import GUEST_UNLISTED
from novapool.schedule.routes import GRAVE_HAZARDS, NETWORK_UNREAD
from novapool.schedule.waves import budgets

FleetArgument = Annotated[
    Path | None, Argument(metavar="FLEET", help="The fleet file; by default the stack's.")
]
StackOption = Annotated[
    str | None,
    Option(
        "--stack",
        "-s",
        help="Connect as this stack of the project in this folder does, instead of through "
        "KUBECONFIG and OS_CLOUD or OS_*.",
    ),
]
ParallelOption = Annotated[int, Option(min=1, max=256, help="Hosts that are read at once.")]
TimeoutOption = Annotated[int, Option(min=1, help="Seconds that one host has to answer.")]
NoExecOption = Annotated[
    bool, Option("--no-exec", help="Run nothing in the libvirt pods; go by the fleet's files.")
]
DryRunOption = Annotated[bool, Option("--dry-run", help="Show the plan; change nothing.")]
SnapshotOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Plan from what `novapool snapshot` saved, without credentials."),
]
PerZoneOption = Annotated[
    str, Option(metavar="N", help="Hosts of a zone at once: a count or a percentage.")
]
MigrationTimeoutOption = Annotated[
    int, Option(min=1, help="Seconds to wait for one migration or one busy server.")
]
_ACCEPT = (
    f"Allow destinations with this hazard: {', '.join(GRAVE_HAZARDS)} or {NETWORK_UNREAD}. "
    "Or allow what a refusal offers, such as an `unknown` cpu; never a blocked migration."
)
AcceptOption = Annotated[list[str] | None, Option(metavar="KIND", help=_ACCEPT)]
_WAIVED_RULES = (NETWORK_UNREAD, GUEST_UNLISTED, HOST_LOST_FLAG.id)
_ACCEPTABLE = (*GRAVE_HAZARDS, *DOUBTS, *FEATURES, "storage", *_WAIVED_RULES)


def _many(name: str, metavar: str, help: str) -> Any:
    return Annotated[list[str] | None, Option(f"--{name}", metavar=metavar, help=help)]


_SELECTOR = {
    "all": Annotated[bool, Option("--all", help="Select every host.")],
    "match": _many("match", "LABEL=VALUE", "Select the hosts with this label."),
    "pool": _many("pool", "POOL", "Select the hosts of this pool."),
    "zone": _many("zone", "ZONE", "Select the hosts of this zone."),
    "group": _many("group", "GROUP", "Select the hosts of this CPU group."),
    "hosts": _many("host", "HOST", "Select this host."),
}


def selecting(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the selector's options, in place of its keyword `selector`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        keys: dict[str, Any] = {name: given.pop(name) or () for name in _SELECTOR}
        pairs = [text.partition("=") for text in keys["match"]]
        if not all(label and sign for label, sign, _ in pairs):
            output.refuse_input(["--match takes LABEL=VALUE"])
        keys |= {"all": bool(keys["all"]), "match": grouped((key, v) for key, _, v in pairs)}
        command(**given, selector=Selector.model_construct(**keys))

    signature, parameters = inspect.signature(command), []
    for parameter in signature.parameters.values():
        parameters += (
            [parameter]
            if parameter.name != "selector"
            else [
                parameter.replace(
                    name=name, annotation=kind, default=False if name == "all" else None
                )
                for name, kind in _SELECTOR.items()
            ]
        )
    with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def choose(plan: Plan, selector: Selector, deployed: Collection[str] = ()) -> list[str]:
    """The selector has the hosts' own names. `deployed` can hold some that the file lacks."""
    if not selector.is_given:
        output.refuse_input(["select hosts with --all, --match, --pool, --zone, --group or --host"])
    if faults := list(selector_faults(plan, selector)):
        output.refuse_input(faults)
    is_everything = str(selector) == str(Selector(all=True))
    return sorted(selected(plan, selector).union(deployed if is_everything else ()))


def fleet_file(fleet: Path | None, stack: str | None) -> Path:
    if fleet:
        return fleet
    if not stack:
        output.refuse_input(["name a fleet file, or a stack with --stack"])
    from novapool.cloud.project import ProjectStack

    return ProjectStack(stack).fleet_file()


def load_plan(fleet: Path | None, stack: str | None) -> Plan:
    return build_plan(load_fleet(fleet_file(fleet, stack)))


def accepted(kinds: Sequence[str] | None) -> Sequence[str]:
    for kind in (kind for kind in kinds or () if kind not in _ACCEPTABLE):
        hint = suggestion(kind, list(_ACCEPTABLE)) or "; a refusal names the kind that allows it"
        output.refuse_input([f"--accept does not take {kind!r}{hint}"])
    return kinds or ()


def check_budget(per_zone: str) -> None:
    try:
        budgets(per_zone, ())
    except ValueError as error:
        output.refuse_input([f"--per-zone: {error}"])
