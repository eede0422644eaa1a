import contextlib
import json
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from novapool.report.blocks import Item, Report, Section, to_markdown
from novapool.report.impact import impact_report
from novapool.rules.change import impact_of
from tests.cli.run import novapool
from tests.fleets import ROOT, TODAY, host, plan_of

FLEET = "stacks/prod/fleet.yaml"
RACK = "".join(
    f"""\
prd-{number}:
  labels: {{generation: amx, topology.kubernetes.io/zone: room-a}}
  cpu: [../cpus/sapphirerapids.capabilities.xml, ../cpus/sapphirerapids.domcapabilities.xml]
  versions: {{libvirt: "10.0.0", qemu: "8.2.2", kernel: "6.8.0-45-generic"}}
"""
    for number in range(17, 25)
)
RACK_POOL = "pools:\n  amx:\n    match: {generation: amx}\n    vcpu_type: host-model\n"


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "stacks", folder / "stacks")
        shutil.copy(ROOT / "Pulumi.yaml", folder)
        self.git("init", "--initial-branch=main")
        self.git("add", ".")
        self.git("-c", "user.name=test", "-c", "user.email=test@example.net", "commit", "-m", "a")

    def git(self, *arguments):
        command = ["git", "-c", "commit.gpgsign=false", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def replace(self, path, old, new):
        text = (self.folder / path).read_text()
        assert old in text
        (self.folder / path).write_text(text.replace(old, new))

    def novapool(self, *arguments, **environment):
        with contextlib.chdir(self.folder):
            return novapool(*arguments, **environment)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def add_rack(checkout):
    checkout.replace(FLEET, "pools:\n", RACK_POOL)
    with (checkout.folder / "stacks/prod/hosts.yaml").open("a") as hosts:
        hosts.write(RACK)


def test_a_git_ref_brings_its_own_hosts_and_cpu_files(checkout):
    for path in (checkout.folder / "stacks/cpus").glob("broadwell.*"):
        path.write_text(re.sub(r".*name='md-clear'.*\n", "", path.read_text()))
    status = checkout.git("status", "--porcelain")
    done = checkout.novapool("impact", "main", FLEET, "--json")
    first = json.loads(done.stdout)["findings"][0]
    assert (done.exit_code, first["rule"], first["missing"]) == (1, "cpu-flag-lost", ["md-clear"])
    assert checkout.git("status", "--porcelain") == status


def test_a_fleet_that_the_ref_lacks_is_all_new(checkout):
    shutil.copytree(checkout.folder / "stacks/dev", checkout.folder / "stacks/edge")
    done = checkout.novapool("impact", "HEAD", "stacks/edge/fleet.yaml")
    assert done.stdout.startswith("6 hosts added. No pod restarts.")


@pytest.mark.parametrize("old", ["no-such-ref", "HEAD:stacks/none.yaml"])
def test_an_unknown_old_side_exits_2(checkout, old):
    done = checkout.novapool("impact", old, FLEET)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {old}")


def test_preview_writes_its_comment_whatever_fails(checkout, tmp_path):
    checkout.replace(FLEET, "vcpu_type: EPYC-Rome", "vcpu_typ: EPYC-Rome")
    empty = tmp_path / "no-programs"
    done = checkout.novapool("preview", "prod", "--no-policy", "-o", "comment.md", PATH=str(empty))
    comment = (checkout.folder / "comment.md").read_text()
    assert done.exit_code == 2
    assert comment.startswith("<!-- novapool:prod -->\n")
    assert "did you mean 'vcpu_type'?" in comment
    assert "`pulumi` is not on PATH" in comment


def test_the_manuals_comment_is_what_the_rack_gives(checkout):
    add_rack(checkout)
    done = checkout.novapool("impact", "HEAD", FLEET, "--markdown")
    manual = (ROOT / "docs/reference/example-comment.md").read_text()
    sections = done.stdout.split("\n### ")[1:]
    assert (done.exit_code, len(sections)) == (0, 3)
    assert [each for each in sections if each not in manual] == []


def test_the_comment_for_5000_hosts_in_50_pools_fits_github():
    cpus = ["broadwell", "skylake", "cascadelake", "icelake", "rome", "milan"]
    hosts = {
        f"compute-{n:04}.rack-{n // 40}.example.net": host(
            cpus[n % 6], p=str(n % 50), room=str(n % 7)
        )
        for n in range(5000)
    }
    pools = {f"pool-{n}": {"match": {"p": str(n)}} for n in range(50)}
    changed = {
        name: pool
        | {"vcpu_type": "Nehalem", "images": {"backend": "lvm", "lvm": {"volume_group": name}}}
        for name, pool in pools.items()
    }
    zones = {"by": "label", "label": "room"}
    impact = impact_of(
        plan_of(hosts, pools=pools), plan_of(hosts, pools=changed, zones=zones), TODAY
    )
    comment = to_markdown(impact_report(impact, "big"))
    assert len(comment) < 65_536
    assert "nova-compute on 5000 hosts" in comment
    listed = comment.partition("### Findings")[2]
    assert [each.rule for each in impact.findings if f"** `{each.rule}`" not in listed] == []
    assert [f"### {title}" in comment for title in ("Findings", "Hosts", "nova.conf")] == [True] * 3


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)></details>",
        "[a](https://example.net) ![b](c) www.example.net",
        "a\n# b\n```\n**c** _d_ ~~e~~ f|g",
        "``a` <b>` \\`",
        "1. a",
        "---",
        "@team #12",
    ],
)
def test_users_text_stays_text_in_markdown(text):
    item = Item(text, [text], code=[text])
    comment = to_markdown(Report(text, [text], [Section("Title", [item])]))
    html = MarkdownIt("commonmark").enable(["strikethrough", "table"]).render(comment)
    tags = re.findall(r"<(\w+)", html)
    assert [tag for tag in tags if tag != "code"] == [
        "h2",
        "p",
        "h3",
        "ul",
        "li",
        "ul",
        "li",
        "pre",
    ]
    assert "@team" not in html.partition("<pre>")[0]
