"""Credentials reach the pods whole, and show nowhere else."""

import base64
import json
import urllib.parse

import pytest
import yaml

from tests.fleets import host

FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
SECRETS = {
    "message_bus_password": "BusMarker$a'b\"c#d",
    "keystone_password": "KeystoneMarker$name'x\"y #z",
    "ceph_key": "AQCephMarkerAAAAAAAAAAAAAAAAAAAAAAAAAA==",
}
MARKERS = ["BusMarker", "KeystoneMarker", "CephMarker", "RotatedMarker"]


def spellings(marker):
    """The text, and what base64 makes of it at each offset."""
    shifted = (base64.b64encode(b"x" * n + marker.encode()).decode() for n in range(3))
    return [marker, urllib.parse.quote(marker), *(each[4:-4] for each in shifted)]


def leaks(text, markers):
    return [marker for marker in markers if any(each in text for each in spellings(marker))]


@pytest.fixture(scope="module")
def stack(new_stack):
    ceph = {"backend": "ceph", "ceph": {"fsid": FSID, "monitors": ["192.0.2.10"]}}
    hosts = {"sec-1": host(), "sec-2": host(disks="ceph")}
    pools = {"rbd": {"match": {"disks": "ceph"}, "images": ceph}}
    stack = new_stack("sec").declare(hosts, pools=pools).init(SECRETS).provide_hosts()
    yield stack
    stack.destroy()


def test_no_secret_shows_in_a_config_map_a_diff_or_the_state(stack):
    lab, live = stack.lab, stack.live
    # The providers' credentials come from Pulumi secrets too, and from nowhere else.
    login = lab.os_environment()
    kubeconfig = lab.kubeconfig.read_text()
    for name in ("KUBECONFIG", "OS_CLOUD", "OS_CLIENT_CONFIG_FILE"):
        del stack.environment[name]
    stack.pulumi(
        "config",
        "set-all",
        f"--secret=kubernetes:kubeconfig={kubeconfig}",
        f"--secret=openstack:password={login['OS_PASSWORD']}",
        f"--plaintext=openstack:authUrl={login['OS_AUTH_URL']}",
        f"--plaintext=openstack:userName={login['OS_USERNAME']}",
        f"--plaintext=openstack:tenantName={login['OS_PROJECT_NAME']}",
    )
    token = yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]
    markers = [*MARKERS, login["OS_PASSWORD"], token]

    shown = stack.preview("--diff", "--show-sames") + stack.up("--diff")
    before = live.pods()
    stack.pulumi(
        "config", "set", "--secret", "ceph_key", "AQRotatedMarkerAAAAAAAAAAAAAAAAAAAAAAA=="
    )
    shown += stack.preview("--json") + stack.pulumi("up", "--yes", "--diff")
    state = stack.pulumi("stack", "export")
    saved = (stack.folder.parent / "state").rglob("*.json")

    assert leaks(shown, markers) == []
    assert leaks(state + "".join(path.read_text() for path in saved), markers) == []
    assert leaks(json.dumps(live.objects("configmaps,daemonsets,pods,nodes")), markers) == []
    secrets = live.named("secrets")
    assert leaks(json.dumps(secrets["sec-nova-compute-default"]), markers) == MARKERS[:2]
    assert leaks(json.dumps(secrets["sec-nova-compute-rbd"]), markers) == [*MARKERS[:2], MARKERS[3]]
    # A new key restarts the pool that uses it, and no other.
    assert [node for node, pods in live.pods().items() if pods != before[node]] == ["sec-2"]


def test_the_ca_for_guests_is_made_once_stays_secret_and_returns_when_it_is_deleted(new_stack):
    stack = new_stack("gca").declare({"gca-1": host()}).init().provide_hosts()

    def authority():
        return stack.live.named("secrets")["gca-guest-ca"]["data"]

    shown = stack.up("--diff")
    first = authority()
    key = base64.b64decode(first["ca.key"]).decode().splitlines()[2]
    stack.preview("--expect-no-changes")
    shown += stack.up("--diff") + stack.pulumi("stack", "export")
    assert authority() == first
    assert leaks(shown, [key]) == []

    stack.live.kubectl("--namespace=novapool-gca", "delete", "secret", "gca-guest-ca")
    stack.up()
    assert authority()["ca.crt"] != first["ca.crt"]
    stack.destroy()


def test_a_missing_or_plain_secret_stops_the_program_before_any_resource(new_stack):
    stack = new_stack("nosec").declare({"nosec-1": host()}).init(secrets={})
    output = stack.up(succeeds=False)
    assert "pulumi config set --secret message_bus_password" in output
    assert "pulumi config set --secret keystone_password" in output
    stack.pulumi("config", "set", "--plaintext", "keystone_password", "KeystoneMarker")
    output = stack.up(succeeds=False)
    assert "stored in plain text" in output
    assert leaks(output, MARKERS) == []
    assert "novapool:index" not in stack.pulumi("stack", "export")
