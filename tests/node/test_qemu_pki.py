"""QEMU's key opens no libvirt, and the console proxy's CA opens consoles and nothing else."""

import os
import pwd
import ssl

import pytest

from novapool.node import layout
from novapool.node.tls import Identity
from novapool.render import render_pool
from tests.node.authority import ADDRESS, CLIENT, Authority, install_certificate, mount_guest_ca
from tests.node.libvirt_pod import install
from tests.node.sandbox import Sandbox, wait_until
from tests.render.fleets import SMALL, plan_of

HOSTS, PROXY = Authority("hosts"), Authority("proxy")
VNC, QEMU = layout.VNC_PKI, layout.QEMU_PKI
PROXY_CA = f"{layout.TRUSTED}/ca.crt"


@pytest.fixture(autouse=True)
def guests(box):
    install(box, vnc_ca_config_map="a")
    box.write(layout.ANNOUNCED_ADDRESS, ADDRESS)
    return mount_guest_ca(box)


def give_node(box, files, folder=layout.CERTIFICATES):
    for name, text in files.items():
        box.write(f"{folder}/{name}", text)
    result = box.run(box.script("certificates.sh", "required"))
    assert result.returncode == 0, result.stderr
    return result.stderr


def client(box, authority, trusts):
    files = authority.files(usages=[CLIENT]) | {"ca.crt": trusts}
    return Identity(*(box.write(f"/client/{name}", text) for name, text in files.items()))


def watch(box):
    box.start(box.script("watch_certificates.sh", "install", "0.05"), log="/log")


def trusted(box):
    """But for the signer of the node's own consoles."""
    return box.read(f"{VNC}/ca-cert.pem").removeprefix(box.read(f"{VNC}/signer.pem")).split()


def server(box, folder):
    return Identity(
        *(box.path(f"{folder}/{n}.pem") for n in ("ca-cert", "server-cert", "server-key"))
    )


def handshake(client, server):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    dialling = client.context(server=False).wrap_bio(down, up, server_hostname=ADDRESS)
    answering = server.context(server=True).wrap_bio(up, down, server_side=True)
    for end in (dialling, answering):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    dialling.do_handshake()
    answering.do_handshake()
    return answering.getpeercert()["issuer"]


def refused(client, server):
    with pytest.raises(ssl.SSLCertVerificationError, match=r"unable to get|self.signed"):
        handshake(client, server)
    return True


def test_qemu_migrates_to_another_node_and_opens_neither_its_libvirt_nor_a_console(box, guests):
    box.path("/other").mkdir()
    other = Sandbox(box.path("/other"), box.cleanup)
    install(other)
    other.write(layout.ANNOUNCED_ADDRESS, ADDRESS)
    mount_guest_ca(other, guests)
    for node in (box, other):
        give_node(node, HOSTS.files())

    qemu = server(box, QEMU)
    assert handshake(qemu, server(other, QEMU)) == ((("commonName", "novapool CA for guests"),),)
    assert qemu.fault("node-2") is None
    trusting = box.write("/both.pem", HOSTS.pem + guests["ca.crt"].decode())
    for folder in (layout.PKI, VNC):
        assert refused(Identity(trusting, qemu.certificate, qemu.key), server(other, folder))


def test_no_key_but_qemus_own_is_left_where_it_can_read(box, guests):
    files = HOSTS.files()
    give_node(box, files)
    keys = {f for f in box.path("/run").rglob("*.*") if "PRIVATE KEY" in f.read_text()}
    assert {f.name for f in keys} == {"server-key.pem", "client-key.pem"}
    qemus = {f.read_text() for f in keys if f.parent.name != "pki"}
    assert not qemus & {files["tls.key"], guests["ca.key"].decode()}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away")
def test_guests_of_both_users_can_read_qemus_key_and_only_novas_the_nodes(box):
    box.environment["NOVAPOOL_USER"] = "nobody"
    nova = pwd.getpwnam("nobody")
    box.root.chmod(0o755)
    give_node(box, HOSTS.files())

    def reads(uid, gid, folder):
        become = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        return not box.run([*become, "cat", *map(str, box.path(folder).glob("*.pem"))]).returncode

    folders = (QEMU, VNC, layout.PKI)
    assert [reads(nova.pw_uid, nova.pw_gid, each) for each in folders] == [True, True, True]
    assert [reads(42427, 42427, each) for each in folders] == [True, True, False]
    assert not any(reads(42499, 42499, each) for each in folders)


def test_qemus_certificate_is_kept_until_the_address_or_the_ca_changes(box):
    assert "signed QEMU's certificate for node-2 and 127.0.0.1" in give_node(box, HOSTS.files())
    assert "signed" not in give_node(box, HOSTS.files())
    watch(box)
    box.write(layout.ANNOUNCED_ADDRESS, "2001:db8::7")
    wait_until(lambda: server(box, QEMU).fault("2001:db8::7") is None)
    authority = mount_guest_ca(box)["ca.crt"].decode()
    wait_until(lambda: box.read(f"{QEMU}/ca-cert.pem") == authority)


def test_a_broken_secret_is_named(box):
    box.write(f"{layout.GUEST_CA}/ca.key", "half a key")
    reason = box.refusal(box.script("certificates.sh", "optional"))
    assert "cannot sign QEMU's certificate with the Secret novapool-guest-ca" in reason


def test_qemu_can_be_given_the_nodes_certificate_and_then_its_own_again(box):
    install(box, qemu_certificate="node", vnc_ca_config_map="a")
    box.write(PROXY_CA, PROXY.pem)
    give_node(box, files := HOSTS.files())
    assert box.read(f"{QEMU}/client-key.pem") == files["tls.key"]
    assert handshake(client(box, PROXY, HOSTS.pem), server(box, VNC))
    assert refused(client(box, PROXY, HOSTS.pem), server(box, QEMU))

    install(box)
    give_node(box, files)
    assert files["tls.key"] not in {box.read(f"{each}/server-key.pem") for each in (QEMU, VNC)}


@pytest.mark.parametrize("choice", ["own", "node"])
def test_consoles_have_tls_on_a_node_without_a_certificate(box, guests, choice):
    install(box, qemu_certificate=choice, vnc_ca_config_map="a", transport="tcp-unauthenticated")
    box.write(PROXY_CA, PROXY.pem)
    box.succeeds(box.script("certificates.sh", "optional"))
    assert handshake(client(box, PROXY, guests["ca.crt"].decode()), server(box, VNC))


def test_nova_is_ready_only_once_qemus_certificate_covers_its_address(box):
    box.write(layout.ANNOUNCED_ADDRESS, "192.0.2.1")
    give_node(box, files := HOSTS.files())
    install_certificate(box, files)
    box.path("/nova").mkdir()
    nova = Sandbox(box.path("/nova"), box.cleanup)
    nova.path("/run").symlink_to(box.path("/run"))
    nova.write(layout.ADDRESS, ADDRESS)
    nova.install(render_pool(plan_of(SMALL), "default"))
    nova.keep_steps("covered")
    assert "QEMU's certificate is of no use" in nova.run(nova.phase("ready")).stderr

    box.write(layout.ANNOUNCED_ADDRESS, ADDRESS)
    box.succeeds(box.script("qemu_pki.sh"))
    nova.succeeds(nova.phase("ready"))


@pytest.mark.parametrize("source", [layout.CERTIFICATES, layout.ISSUED])
def test_the_proxy_is_let_into_consoles_and_not_into_libvirt(box, guests, source):
    box.write(PROXY_CA, PROXY.pem)
    give_node(box, HOSTS.files(), source)

    servers = HOSTS.pem + guests["ca.crt"].decode()
    assert handshake(client(box, HOSTS, servers), server(box, VNC)) == ((("commonName", "hosts"),),)
    proxy = client(box, PROXY, servers)
    assert handshake(proxy, server(box, VNC)) == ((("commonName", "proxy"),),)
    assert refused(proxy, server(box, layout.PKI))
    assert refused(proxy, server(box, QEMU))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (Authority(seconds=-60).pem, "not valid yet, or no longer"),
        (Authority(seconds=60).pem, "not valid yet, or no longer"),
        (PROXY.files()["tls.crt"], "not a CA"),
        (PROXY.pem[:200] + "\n", "not PEM"),
        (HOSTS.pem, "libvirt trusts it too"),
        (Authority("below", HOSTS).pem, "libvirt trusts it too"),
    ],
    ids=["expired", "expiring", "leaf", "cut", "same", "intermediate"],
)
def test_an_unfit_ca_is_left_out_and_the_others_are_kept(box, text, reason):
    give_node(box, HOSTS.files() | {"ca.crt": HOSTS.pem.strip()})
    box.write(PROXY_CA, f"# ours\n{text}" + PROXY.pem.strip().replace("\n", "\r\n"))
    result = box.run(box.script("qemu_pki.sh"))
    assert result.returncode == 0
    assert "left out certificate 1 " in result.stderr
    assert reason in result.stderr
    assert trusted(box) == (HOSTS.pem + PROXY.pem).split()


def test_guests_can_start_with_a_placeholder_and_without_the_config_map(box):
    result = box.run(box.script("certificates.sh", "issued"))
    assert (result.returncode, "is missing" in result.stderr) == (0, True)
    verify = ["openssl", "verify", "-partial_chain", "-purpose", "sslserver", "-CAfile"]
    box.succeeds([*verify, *(str(box.path(f"{VNC}/{n}-cert.pem")) for n in ("ca", "server"))])


def test_consoles_follow_both_cas(box):
    box.write(PROXY_CA, PROXY.pem)
    give_node(box, HOSTS.files())
    watch(box)
    hosts, proxy = Authority("new hosts"), Authority("new proxy")
    for name, text in hosts.files().items():
        box.write(f"{layout.CERTIFICATES}/{name}", text)
    box.write(PROXY_CA, proxy.pem)
    wait_until(lambda: trusted(box) == (hosts.pem + proxy.pem).split())
