"""The console proxy's CA opens guests' VNC consoles, and nothing else."""

import ssl

import pytest

from novapool.node import layout
from novapool.node.tls import Identity
from novapool.render import render_libvirt
from tests.node.authority import ADDRESS, CLIENT, Authority
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of

HOSTS, PROXY = Authority("hosts"), Authority("proxy")
LIBVIRT = render_libvirt(plan_of(SMALL, {"libvirt": {"vnc_tls": True, "vnc_ca_config_map": "a"}}))
QEMU_CONF = dict(line.split(" = ") for line in LIBVIRT.config_map["data"]["qemu.conf"].splitlines())
VNC = QEMU_CONF["vnc_tls_x509_cert_dir"].strip('"')
PROXY_CA = f"{layout.TRUSTED}/ca.crt"


@pytest.fixture(autouse=True)
def _install(box):
    box.install(LIBVIRT)


def give_node(box, files, folder=layout.CERTIFICATES):
    for name, text in files.items():
        box.write(f"{folder}/{name}", text)
    box.succeeds(box.script("certificates.sh", "required"))


def trusted(box):
    return box.read(f"{VNC}/ca-cert.pem").split()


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


@pytest.mark.parametrize("source", [layout.CERTIFICATES, layout.ISSUED])
def test_the_proxy_is_let_into_consoles_and_not_into_libvirt(box, source):
    give_node(box, HOSTS.files(), source)
    box.write(PROXY_CA, PROXY.pem)
    box.succeeds(box.script("vnc_pki.sh"))

    files = PROXY.files(usages=[CLIENT]) | {"ca.crt": HOSTS.pem}
    proxy = Identity(*(box.write(f"/proxy/{name}", text) for name, text in files.items()))
    assert handshake(proxy, server(box, VNC)) == ((("commonName", "proxy"),),)
    with pytest.raises(ssl.SSLCertVerificationError, match="unable to get local issuer"):
        handshake(proxy, server(box, layout.PKI))
    assert server(box, VNC).fault(ADDRESS) is None
    assert box.path(f"{VNC}/server-key.pem").stat().st_mode & 0o777 == 0o640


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
    result = box.run(box.script("vnc_pki.sh"))
    assert result.returncode == 0
    assert "left out certificate 1 " in result.stderr
    assert reason in result.stderr
    assert trusted(box) == (HOSTS.pem + PROXY.pem).split()


def test_guests_can_start_with_a_placeholder_and_without_the_config_map(box):
    box.succeeds(box.script("certificates.sh", "issued"))
    result = box.run(box.script("vnc_pki.sh"))
    assert (result.returncode, "is missing" in result.stderr) == (0, True)
    for name in ("ca-cert.pem", "server-cert.pem", "server-key.pem"):
        assert box.read(f"{VNC}/{name}") == box.read(f"{layout.PKI}/{name}")


def test_both_cas_are_followed_but_no_half_installed_certificate(box):
    give_node(box, HOSTS.files())
    box.write(PROXY_CA, PROXY.pem)
    box.succeeds(box.script("vnc_pki.sh"))
    box.start(box.script("vnc_pki.sh", "0.05"), log="/log")
    hosts, proxy = Authority("new hosts"), Authority("new proxy")

    box.write(f"{layout.PKI}/ca-cert.pem", hosts.pem)
    wait_until(lambda: "of no use for consoles" in box.read("/log"))
    assert server(box, VNC).fault(ADDRESS) is None

    give_node(box, files := hosts.files())
    box.write(PROXY_CA, proxy.pem)
    wait_until(lambda: trusted(box) == (hosts.pem + proxy.pem).split())
    wait_until(lambda: box.read(f"{VNC}/server-cert.pem") == files["tls.crt"])
