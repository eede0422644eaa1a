"""Credentials reach the pods whole, and show nowhere else."""

import base64
import json

import yaml

from tests.leaks import HOSTS, MARKERS, POOLS, ROTATED, SECRETS, leaks


def test_no_secret_shows_in_a_config_map_a_diff_or_the_state(new_stack):
    stack = new_stack("sec").declare(HOSTS, pools=POOLS).init(SECRETS).provide_hosts()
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

    shown = stack.pulumi("up", "--yes", "--diff")
    before, authority = live.pods(), live.named("secrets")["sec-guest-ca"]["data"]
    markers.append(base64.b64decode(authority["ca.key"]).decode().splitlines()[2])
    stack.pulumi("config", "set", "--secret", "ceph_key", ROTATED)
    shown += stack.preview("--json", "--show-sames") + stack.up("--diff")
    state = stack.pulumi("stack", "export")
    saved = (stack.folder.parent / "state").rglob("*.json")

    assert leaks(shown, markers) == []
    assert leaks(state + "".join(path.read_text() for path in saved), markers) == []
    assert leaks(json.dumps(live.objects("configmaps,daemonsets,pods,nodes")), markers) == []
    secrets = live.named("secrets")
    assert leaks(json.dumps(secrets["sec-nova-compute-default"]), markers) == MARKERS[:2]
    (rotated,) = (secrets[name] for name in secrets if name.startswith("sec-nova-compute-rbd"))
    assert leaks(json.dumps(rotated), markers) == [*MARKERS[:2], MARKERS[3]]
    # A new key restarts the pool that uses it, and no other.
    assert [node for node, pods in live.pods().items() if pods != before[node]] == ["sec-2"]
    # Every run offers a new CA for guests, and only the first is taken.
    assert secrets["sec-guest-ca"]["data"] == authority
