"""What a guest, or a QEMU that it has taken over, can do to its node with no option set."""

import json

import pytest

from lab.nodes.addresses import NODES
from tests.nodes.checks import MEGABYTE, QEMU_UID, qemu_pid, qemu_uid


@pytest.fixture(scope="module")
def guest(site):
    site.deploy()
    with site.guest("node-1", port=True) as guest:
        yield guest


def test_qemu_can_open_none_of_novas_or_libvirts_secrets(site, guest):
    pid, nova = qemu_pid(site, guest), site.on("node-1", "cat /run/novapool/nova-compute.lock")
    status = site.on("node-1", f"cat /proc/{pid}/status")
    groups = status.partition("Groups:")[2].partition("\n")[0].split()
    as_qemu = f"setpriv --reuid={QEMU_UID} --regid={QEMU_UID} --groups={','.join(groups)}"
    secrets = {
        f"/proc/{nova.strip()}/root/etc/novapool/nova.conf.d/credentials.conf": "-r",
        "/run/libvirt/libvirt-sock": "-w",
        "/run/libvirt/libvirt-sock-ro": "-w",
        "/run/novapool/pki/client-key.pem": "-r",
        "/run/novapool/pki/server-key.pem": "-r",
        "/run/openvswitch/db.sock": "-w",
    }

    def allowed(prefix, right, path):
        test = f"nsenter --target={pid} --mount {prefix} test {right} {path}"
        return site.on("node-1", f"{test} && echo yes || true") == "yes\n"

    assert qemu_uid(site, guest) == QEMU_UID
    assert allowed(as_qemu, "-r", "/run/novapool/qemu-pki/client-key.pem")
    for path, right in secrets.items():
        assert allowed("", right, path), path
        assert not allowed(as_qemu, right, path), path


def test_a_console_asks_for_a_certificate(site, guest):
    query = json.dumps({"execute": "query-vnc"})
    answer = site.run("node-1", "libvirt", "virsh", "qemu-monitor-command", guest.domain, query)
    assert json.loads(answer)["return"]["auth"] == "vencrypt+x509+none"
    arguments = site.on("node-1", f"tr '\\0' '\\n' </proc/{qemu_pid(site, guest)}/cmdline")
    (credentials,) = (line for line in arguments.splitlines() if "tls-creds-x509" in line)
    assert json.loads(credentials)["verify-peer"] is True


def test_qemu_and_nova_may_open_a_socket_to_every_osd(site, guest):
    """The nodes' soft limit is 1,024, as under containerd 2."""
    nova = site.on("node-1", "cat /run/novapool/nova-compute.lock").strip()
    for pid in (qemu_pid(site, guest), nova):
        limits = site.on("node-1", f"grep 'open files' /proc/{pid}/limits")
        soft, hard = map(int, limits.split()[3:5])
        assert soft >= min(32768, hard)


def test_each_host_offers_cinder_an_identity_of_its_own(site):
    site.deploy()
    ask = (
        "import json; from os_brick.initiator import connector;"
        "print(json.dumps(connector.get_connector_properties('sudo', '', False, False)))"
    )
    offers = {n: json.loads(site.run(n, "nova-compute", "python3", "-c", ask)) for n in NODES}

    for key, file in (("nqn", "hostnqn"), ("nvme_hostid", "hostid")):
        own = {node: site.on(node, f"cat /etc/nvme/{file}").strip() for node in NODES}
        assert {node: offers[node][key] for node in NODES} == own
        assert len(set(own.values())) == 2
    assert [offer.get("initiator") for offer in offers.values()] == [None, None]


@pytest.mark.slow
def test_a_flood_on_the_console_is_bounded_also_after_the_pod_was_replaced(site, guest):
    site.replace_pod("node-1", "libvirt")
    logs = f"/var/lib/nova/instances/{guest.id}/console.log*"

    with guest.shell() as shell:
        shell.run(f"yes {'x' * 200} | head -c {12 * MEGABYTE} >/dev/ttyS0")

    sizes = [int(size) for size in site.on("node-1", f"stat -c %s {logs}").split()]
    assert 2 * MEGABYTE < sum(sizes) <= 8 * MEGABYTE
    site.wait_until_enabled("node-1")
    guest.assert_never_restarted()


@pytest.mark.slow
def test_a_guest_with_a_tpm_starts(site):
    """Through libvirt alone: Nova would keep the TPM's secret in Barbican, which the lab lacks."""
    site.deploy()
    domain = (
        "<domain type='qemu'><name>tpm</name><memory unit='MiB'>32</memory>"
        "<os><type>hvm</type></os><devices><tpm model='tpm-tis'>"
        "<backend type='emulator' version='2.0'/></tpm></devices></domain>"
    )
    create = 'printf %s "$0" | virsh create /dev/stdin'
    site.run("node-2", "libvirt", "sh", "-c", create, domain)
    try:
        owners = site.on("node-2", "ps -o uid= -C swtpm").split()
    finally:
        site.run("node-2", "libvirt", "virsh", "destroy", "tpm")
    assert owners == ["42499"]
