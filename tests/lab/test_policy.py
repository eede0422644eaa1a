"""The policy pack on the real engine."""

import json
import re
import shutil

import pytest
import yaml

from novapool.policy.judge import POLICIES
from tests.fleets import ROOT
from tests.lab.stack import SECRETS
from tests.lab.test_stacks import STACK_SECRETS
from tests.policy import plain

pytestmark = pytest.mark.engine


def with_pack(stack):
    shutil.copytree(ROOT / "policy", stack.folder / "policy")
    return "--policy-pack", "policy", "--policy-pack-config", f"policy/{stack.name}.json"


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
    options = with_pack(stack)
    config = json.loads((ROOT / "policy" / "prod.json").read_text())
    waiver = {"rule": "nova-stat", "hosts": ["a1"], "reason": "misspelt", "expires": "2999-01-01"}
    config["facts"] = {"file": "hosts.yaml", "waivers": [waiver]}
    (stack.folder / options[-1]).write_text(json.dumps(config))
    return stack, options


def test_a_program_of_plain_resources_fails_only_with_the_pack_which_names_every_rule(bypass):
    stack, options = bypass
    assert "Policies" not in stack.preview()

    output = stack.preview(*options, succeeds=False)

    assert violated(output) == {*POLICIES, "waiver"}, output
    assert violated(output, "mandatory") >= {
        id for id, each in POLICIES.items() if each.rule.policy == "mandatory"
    }
    assert "lvm-preview" in violated(output, "mandatory")
    assert "migration-one-way" in violated(output, "advisory")
    assert output.count("[libvirt-update-strategy]") == 1
    assert plain.PASSWORD not in output


@pytest.mark.parametrize("name", STACK_SECRETS)
def test_a_shipped_stack_passes_before_anything_exists(new_stack, name):
    stack = new_stack(name).init(STACK_SECRETS[name])
    # Names of its own keep it apart from what other tests deploy, and waivers last.
    for file in stack.fleet_file.parent.iterdir():
        text = re.sub(r"\b(dev|stg|prd)-(\d\d)", r"new\1-\2", file.read_text())
        text = re.sub(r"(?m)^name: ", "name: new", text)
        file.write_text(re.sub(r"(expires: .*)\d{4}-", r"\g<1>2999-", text))
    with_pack(stack)

    # It passes the pack and the stack's configuration by itself.
    comment = stack.novapool("preview", name, "--base", stack.fleet_file)

    assert "The preview passed" in comment
    assert "`not-judged` hosts are in no zone's aggregate yet" in comment
    assert ("**info** `lvm-preview`" in comment) is (name == "staging")


def test_a_deployed_fleet_passes_and_a_resource_policy_stops_an_up_without_preview(new_stack):
    hosts = plain.racks(pol="icelake icelake")
    stack = new_stack("pol").declare(hosts, zones={"by": "cpu"}).init().provide_hosts()
    options = with_pack(stack)
    (stack.folder / options[-1]).write_text('{"facts": {"file": "stacks/pol/fleet.yaml"}}')
    try:
        output = stack.up(*options)
        assert "Policies" in output
        assert violated(output) == set(), output
        before = stack.live.pods()

        with stack.edit() as fleet:
            fleet["defaults"]["nova_compute_image"] = "images.example.net/nova-compute:latest"
        output = stack.up(*options, succeeds=False)

        assert violated(output, "mandatory") == {"image-unpinned"}
        assert stack.live.pods() == before
        assert not any(secret in output for secret in SECRETS.values())
    finally:
        stack.destroy()
        for host in hosts:
            stack.lab.remove_node(host)
