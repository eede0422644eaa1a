"""Runs `novapool import`, and reads both nova.conf files with oslo.config's own parser."""

import json
import re
from pathlib import Path

import yaml
from oslo_config import cfg

from novapool.fleet import load_fleet
from novapool.fleet.nova_options import registry
from novapool.plan import build_plan
from novapool.readback.differences import NOVA_DEFAULTS
from novapool.render import render_pool
from novapool.rules import check
from tests.cli.run import novapool
from tests.fleet.files import write
from tests.fleets import TODAY

HERE = Path(__file__).parent
KOLLA = (HERE / "kolla" / "nova.conf").read_text()
CEPH = (HERE / "kolla" / "ceph.conf").read_text()
VALUES = (HERE / "helm" / "values.yaml").read_text()
HOSTS = "cmp-1:\ncmp-2:\n"


def run(folder, files, hosts=HOSTS, *options, release="2025.1"):
    """`files` is the text of a nova.conf, or texts by their paths."""
    files = files if isinstance(files, dict) else {"nova.conf": files}
    paths = [write(folder / "in", text, name) for name, text in files.items()]
    inventory = write(folder, hosts, "hosts.yaml")
    return novapool("import", *paths, "--hosts", inventory, "--release", release, *options)


class Imported:
    def __init__(self, folder, *arguments, **options):
        result = run(folder, *arguments, **options)
        assert result.exit_code == 0, result.stderr
        self.folder, self.text, self.report = folder, result.stdout, result.stderr
        self.path = write(folder, self.text)
        self.data, self.plan = yaml.safe_load(self.text), build_plan(load_fleet(self.path))
        self.pools = {name: host.pool for name, host in self.plan.hosts.items()}

    def settings(self, host="cmp-1"):
        return self.plan.pools[self.pools[host]].settings

    def errors(self):
        return {each.rule for each in check(self.plan, TODAY) if each.severity == "error"}

    def conf(self, host="cmp-1"):
        text = render_pool(self.plan, self.pools[host]).config_map["data"]["nova.conf"]
        return self.effective(text)

    def effective(self, text):
        """Each option's value under its current name, whatever the spelling."""
        sections, known = {}, registry(self.plan.fleet.release.nova)
        cfg.ConfigParser(str(write(self.folder, text, "parsed.conf")), sections).parse()
        return {
            known.current((section, name)): _typed(known.find((section, name)), lines)
            for section, options in sections.items()
            for name, lines in options.items()
        }

    def differing(self, source, host="cmp-1"):
        defaults = self.effective(as_ini({at: [value] for at, value in NOVA_DEFAULTS.items()}))
        theirs, ours = defaults | self.effective(source), defaults | self.conf(host)
        for options in (theirs, ours):
            _resolve_choices(options)
        return {place for place in theirs | ours if theirs.get(place) != ours.get(place)}

    def unnamed(self, places):
        return {
            (section, name)
            for section, name in places
            if not re.search(rf"\[{re.escape(section)}\] {name}\b", self.report)
        }


def as_ini(options):
    return "".join(
        f"[{section}]\n{name} = {line}\n"
        for (section, name), lines in options.items()
        for line in lines
    )


def _resolve_choices(options):
    """As Nova does on x86."""
    options.setdefault(("libvirt", "cpu_mode"), "host-model")
    by_default = "qcow2" if options.get(("DEFAULT", "use_cow_images"), True) else "raw"
    kind = options.get(("libvirt", "images_type"), "default")
    options["libvirt", "images_type"] = {"default": by_default, "flat": "raw"}.get(kind, kind)


def _typed(found, lines):
    lines = [line.replace("\\$", "$$") for line in lines]
    if found and found[0].repeats:
        specs = [json.loads(line) if line[:1] in ("[", "{") else line for line in lines]
        return [item for spec in specs for item in (spec if isinstance(spec, list) else [spec])]
    types = {
        "boolean": cfg.types.Boolean(),
        "integer": cfg.types.Integer(),
        "number": cfg.types.Float(),
        "list": cfg.types.List(),
    }
    return types.get((found and found[0].kind["type"]) or "", str)(lines[-1]) if lines[-1] else None
