"""Writes docs/reference/ from the code. generate_schema.py writes the page of fleet keys."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from typer.testing import CliRunner

from novapool.base.files import MAX_DEPTH
from novapool.base.versions import parse_version
from novapool.cli.main import COMMANDS, app, load_command
from novapool.cpu import files as cpu_files
from novapool.fleet import document, fleet_from_data, load_fleet
from novapool.fleet.images import all_images
from novapool.fleet.nova_options import registry
from novapool.fleet.nova_options.written import owner_of, presets
from novapool.fleet.releases import RELEASES
from novapool.fleet.settings import ARM, X86
from novapool.plan import Plan, build_plan
from novapool.render import Workload, render_libvirt, render_pool
from novapool.rules.catalogue import Subject, rules
from novapool.snapshot import occupancy

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs" / "reference"
PROD = "stacks/prod/fleet.yaml"
EVERY_FEATURE = "tests/fleet/stored/v1-features/fleet.yaml"

RULES_INTRODUCTION = """\
A finding starts with its rule's id. The level is the gravest that the rule gives. A waiver can name
any rule without a †, but lowers no finding about the live cluster or cloud. A rule with a level
under Pack is in the policy pack too. One that several commands apply is listed under the first."""
RULE_SECTIONS: dict[tuple[Subject, ...], str] = {
    ("plan",): "`novapool check`\n\nAn error from one of these also stops `pulumi up`.",
    ("change",): "`novapool impact`\n\nThese compare two fleet files. Of them, `pulumi up` applies "
    "the `guard-` rules, which take an acknowledgement instead of a waiver.",
    ("standard", "stack"): "The policy pack",
    ("update",): "`pulumi up` and `pulumi preview`",
    ("status",): "`novapool status`",
    ("drain",): "`novapool drain` and `novapool rollout --drain`",
    ("outcome",): "While a command works",
}
# The arguments with which each offline command is run, to learn the keys of its JSON.
JSON_EXAMPLES = {
    "check": [PROD],
    "cpu": ["stacks/cpus/rome.domcapabilities.xml"],
    "baseline": ["--fleet", PROD],
    "why": [PROD, "prd-03"],
    "explain": [PROD, "prd-03"],
    "control-plane": [EVERY_FEATURE],
    "impact": [PROD, PROD],
}
RACK_POOL = "pools:\n  amx:\n    match: {generation: amx}\n    vcpu_type: host-model\n"
RACK_HOST = """\
  labels: {generation: amx, topology.kubernetes.io/zone: room-a}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}
"""


def rules_page() -> Iterator[str]:
    yield from ("# Rules", RULES_INTRODUCTION)
    listed = set()
    for subjects, heading in RULE_SECTIONS.items():
        rows = []
        for rule in sorted(set(rules(*subjects)) - listed, key=lambda rule: rule.id):
            name = f"`{rule.id}`" + ("" if rule.waivable else " †")
            rows.append((name, rule.level, rule.policy or "", rule.reason, rule.remedy))
            listed.add(rule)
        yield from (f"## {heading}", _table(("Rule", "Level", "Pack", "Reason", "Remedy"), rows))


def commands_page() -> Iterator[str]:
    yield from ("# Commands", " ".join(app.registered_callback.callback.__doc__.split()))
    for name in COMMANDS:
        command = load_command(name)
        yield from (f"## `novapool {name}`", command.help)
        yield _table(("Argument", "Default", "Meaning"), map(_parameter, command.params))
        if name in JSON_EXAMPLES:
            printed = json.loads(_run(ROOT, name, *JSON_EXAMPLES[name], "--json"))
            yield f"With `--json`, `{' '.join([name, *JSON_EXAMPLES[name]])}` prints these keys:"
            yield "\n".join(f"- `{key}`{_keys_within(value)}" for key, value in printed.items())


def _parameter(parameter: Any) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        names = [parameter.metavar or parameter.name.upper()]
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
        names = [name + value for name in (*parameter.opts, *parameter.secondary_opts)]
    shown = parameter.show_default
    default = shown if isinstance(shown, str) else parameter.default
    stated = "required" if parameter.required else f"`{default}`" if default else ""
    return _listed(names), stated, parameter.help or ""


def _keys_within(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f", a list of objects with {_listed(value[0])}"
    return ""


def pods_page() -> Iterator[str]:
    plan = build_plan(load_fleet(ROOT / PROD))
    yield "# The pods"
    yield f"This is what `{PROD}` renders. `novapool render` prints the objects of your own fleet."
    libvirt = render_libvirt(plan)
    yield from _pod(libvirt)
    yield from _pod(render_pool(plan, "hpc"))
    yield "## nova.conf"
    yield (
        "`nova_conf` can replace a preset, but no option that a setting or the pod owns. "
        "The pod adds the passwords, and its host's name and addresses."
    )
    yield _table(("Option", "In `default` (Ceph)", "In `hpc` (raw)", "Owner"), _options(plan))
    for name in ("libvirtd.conf", "qemu.conf"):
        yield from (f"## {name}", f"```ini\n{libvirt.config_map['data'][name].strip()}\n```")
    yield from ("## Default images", _table(("Release", "x86-64", "Arm"), _default_images()))


def _pod(workload: Workload) -> Iterator[str]:
    daemon_set = workload.daemon_set
    pod = daemon_set["spec"]["template"]["spec"]
    yield f"## DaemonSet `{daemon_set['metadata']['name']}`"
    requests = pod["containers"][0]["resources"]["requests"]
    facts = {
        "Node selector": _listed(f"{key}: {value}" for key, value in pod["nodeSelector"].items()),
        "Update strategy": daemon_set["spec"]["updateStrategy"]["type"],
        "Init containers": _listed(container["name"] for container in pod["initContainers"]),
        "Containers": _listed(container["name"] for container in pod["containers"]),
        "Requests": _listed(f"{key}: {value}" for key, value in requests.items()),
        "Grace period": f"{pod['terminationGracePeriodSeconds']} s",
    }
    yield "\n".join(f"- {name}: {value}" for name, value in facts.items())
    on_node = {volume["name"]: volume.get("hostPath") for volume in pod["volumes"]}
    mounts = [
        (
            f"`{on_node[mount['name']]['path']}`",
            f"`{container['name']}`",
            "read-only" if mount.get("readOnly") else "read-write",
            mount.get("mountPropagation", ""),
        )
        for container in pod["containers"]
        for mount in container["volumeMounts"]
        if on_node[mount["name"]]
    ]
    yield _table(("Path on the node", "Container", "Access", "Propagation"), sorted(mounts))


def _options(plan: Plan) -> Iterator[tuple[str, ...]]:
    pools = ("default", "hpc")
    confs = [render_pool(plan, pool).nova_conf for pool in pools]
    preset = {place for pool in pools for place in presets(plan.pools[pool].settings)}
    for place in sorted({place for conf in confs for place in conf}):
        owner = owner_of(registry(plan.fleet.release.nova), place)
        named = "" if not owner else f"`{owner.setting}`" if owner.setting else "the pod"
        values = (_listed(conf.get(place, ())) for conf in confs)
        yield "`[{}] {}`".format(*place), *values, "preset" if place in preset else named


def _default_images() -> Iterator[tuple[str, ...]]:
    for release in RELEASES:
        fleet = fleet_from_data({"version": 1, "openstack_release": release.name, "hosts": {}})
        yield release.name, *(_listed(sorted(all_images(fleet, arch))) for arch in (X86, ARM))


def control_plane_page() -> Iterator[str]:
    yield "# What the control plane needs"
    for about, fleet in (("The `prod` example", PROD), ("With every feature", EVERY_FEATURE)):
        yield from (f"## {about}", f"`novapool control-plane {fleet}` prints:")
        yield f"```ini\n{_run(ROOT, 'control-plane', fleet)}```"


def limits_page() -> Iterator[str]:
    limits = {
        "Size of a fleet or hosts file": f"{document.MAX_BYTES >> 20} MiB",
        "Keys and values written in one": f"{document.MAX_VALUES:,}",
        "Values that a YAML file's aliases expand to": f"{document.MAX_ALIASED_VALUES:,}",
        "Nesting of YAML, JSON or XML": f"{MAX_DEPTH} levels",
        "Size of a CPU description": f"{cpu_files.MAX_BYTES >> 20} MiB",
        "XML tags or JSON values in a CPU description": f"{cpu_files.MAX_NODES:,}",
        "Flags of one CPU, and flags or models of one CPU map": f"{cpu_files.MAX_NAMES:,}",
        "Size of a snapshot": f"{occupancy.MAX_BYTES >> 20} MiB",
    }
    yield from ("# Limits", "## Input files", _table(("What", "Limit"), limits.items()))
    rows = []
    for path in Path(cpu_files.__file__).with_name("data").glob("libvirt-*.json"):
        catalogue = json.loads(path.read_text())
        version = path.stem.removeprefix("libvirt-")
        rows.append((version, len(catalogue["models"]), len(catalogue["features"].split())))
    rows.sort(key=lambda row: parse_version(row[0]))
    yield from ("## CPU catalogues", _table(("libvirt", "Models", "Flags"), rows))


def example_comment_page() -> Iterator[str]:
    yield "# An example comment"
    yield (
        "This is what `novapool impact --markdown` prints when the `prod` example gains eight "
        "Sapphire Rapids hosts in the pool below. `novapool preview` adds Pulumi's steps and the "
        "findings of `up` and the policy pack."
    )
    yield from (f"```yaml\n{RACK_POOL}```", "---")
    with TemporaryDirectory() as folder:
        fleet = shutil.copytree(ROOT / "stacks", Path(folder, "stacks")) / "prod" / "fleet.yaml"
        fleet.write_text(fleet.read_text().replace("pools:\n", RACK_POOL))
        with fleet.with_name("hosts.yaml").open("a") as hosts:
            hosts.writelines(f"prd-{number}:\n{RACK_HOST}" for number in range(17, 25))
        yield _run(Path(folder), "impact", str(ROOT / PROD), PROD, "--markdown").strip()


def _run(folder: Path, *arguments: str) -> str:
    with chdir(folder):
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(f"novapool {' '.join(arguments)} failed:\n{done.output}")
    return done.stdout


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heads: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    def line(row: Iterable[object]) -> str:
        cells = (re.sub(r"\s+", " ", str(cell)).replace("|", r"\|") for cell in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "rules.md": rules_page,
    "commands.md": commands_page,
    "pods.md": pods_page,
    "control-plane.md": control_plane_page,
    "limits.md": limits_page,
    "example-comment.md": example_comment_page,
}


def text_of(page: str) -> str:
    head = "<!-- scripts/generate_reference.py writes this page. -->\n"
    return head + "\n\n".join(PAGES[page]()) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(text_of(page), encoding="utf-8")
