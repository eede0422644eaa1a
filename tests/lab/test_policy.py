"""The policy pack on the real engine."""

import json
import re
import shutil

import pytest
import yaml

from novapool.policy.judge import POLICIES
from tests.fleets import ROOT, SECRETS
from tests.policy import plain

pytestmark = pytest.mark.engine


OWN_PACK = """
from pulumi_policy import EnforcementLevel, PolicyPack, StackValidationPolicy

def count(args, report):
    found = [r for r in args.resources if r.resource_type.endswith("DaemonSet")]
    report(f"the stack has {len(found)} DaemonSets")

PolicyPack("own", [StackValidationPolicy("census", "Counts.", count)], EnforcementLevel.ADVISORY)
"""


def violated(output, level="mandatory|advisory"):
    """The policies that Pulumi lists at a level."""
    return set(re.findall(rf"\[(?:{level})\]\s+(?:\[severity: \w+\]\s+)?([\w-]+)", output))


@pytest.fixture(scope="module")
def bypass(new_stack):
    stack = new_stack("bypass").init({})
    resources, hosts = plain.violating()
    listing = [(each.type, each.name, each.props) for each in resources]
    (stack.folder / "resources.json").write_text(json.dumps(listing))
    shutil.copy(ROOT / "tests" / "policy" / "plain_program.py", stack.folder / "__main__.py")
    (stack.folder / "hosts.yaml").write_text(yaml.dump(hosts))
    options = stack.add_pack()
    config = json.loads((ROOT / "policy" / "prod.json").read_text())
    waiver = {"rule": "nova-stat", "hosts": ["a1"], "reason": "misspelt", "expires": "2999-01-01"}
    config["facts"] = {"file": "hosts.yaml", "waivers": [waiver]}
    (stack.folder / options[-1]).write_text(json.dumps(config))
    return stack, options


def test_a_program_of_plain_resources_breaks_every_policy_of_the_pack(bypass):
    stack, options = bypass

    output = stack.preview(*options, succeeds=False)

    assert violated(output) == {*POLICIES, "waiver"}, output
    assert violated(output, "mandatory") >= {
        id for id, each in POLICIES.items() if each.rule.policy == "mandatory"
    }
    assert "lvm-preview" in violated(output, "mandatory")
    assert "migration-one-way" in violated(output, "advisory")
    assert output.count("[libvirt-update-strategy]") == 1
    assert plain.PASSWORD not in output


@pytest.fixture(scope="module")
def deployed(new_stack):
    hosts = plain.racks(pol="icelake icelake")
    stack = new_stack("pol").declare(hosts, zones={"by": "cpu"}).init().provide_hosts()
    options = stack.add_pack()
    config = {"facts": {"file": "stacks/pol/fleet.yaml"}, "own-warnings": "mandatory"}
    (stack.folder / options[-1]).write_text(json.dumps(config))
    return stack, options, stack.up(*options)


def test_a_deployed_fleet_passes_and_a_resource_policy_stops_an_up_without_preview(deployed):
    stack, options, output = deployed
    assert "Policies" in output
    assert violated(output) == set(), output
    before = stack.live.pods()

    with stack.edit() as fleet:
        fleet["defaults"]["nova_compute_image"] = "images.example.net/nova-compute:latest"
    output = stack.up(*options, succeeds=False)
    with stack.edit() as fleet:
        del fleet["defaults"]["nova_compute_image"]

    assert violated(output, "mandatory") == {"image-unpinned"}
    assert stack.live.pods() == before
    assert not any(secret in output for secret in SECRETS.values())


def test_the_comment_has_a_rule_of_ones_own_and_a_second_pack_without_a_config(deployed):
    stack, *_ = deployed
    (own := stack.folder / "own").mkdir()
    shutil.copy(ROOT / "policy" / "PulumiPolicy.yaml", own)
    (own / "__main__.py").write_text(OWN_PACK)
    # A warning does not stop the program, so only the pack can make the preview fail for it.
    rules = (ROOT / "tests/fleet/stored/v1-own-rules/rules.py").read_text()
    stack.fleet_file.with_name("rules.py").write_text(rules.replace('"error"', '"warning"'))
    with stack.edit() as fleet:
        fleet["rules"] = "rules.py"

    comment = stack.comment("--policy-pack=own", "--policy-pack=policy", succeeds=False)

    assert "The preview failed. Policies broken: `three-hosts`." in comment
    assert "**error** `three-hosts` pool default has only 2" in comment
    assert "`census` the stack has 2 DaemonSets" in comment
