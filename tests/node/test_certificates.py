"""How the libvirt pod installs and replaces a certificate, and how nova-compute judges it."""

import subprocess

import pytest

from novapool.node import layout
from novapool.node.pod import Pod
from novapool.node.tls import Identity
from novapool.render import render_libvirt, render_pool
from tests.node.authority import (
    ADDRESS,
    CLIENT,
    SERVER,
    Authority,
    install_certificate,
    mount_guest_ca,
)
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of

CA = Authority()
UNSOUND = {
    "certificate has expired": CA.files(seconds=-60),
    "unable to get local issuer": CA.files() | {"ca.crt": Authority("other").pem},
    "tls.key is not its key": CA.files() | {"tls.key": CA.files()["tls.key"]},
    "a file is not PEM": CA.files() | {"tls.crt": "half a file"},
    "certificate purpose": CA.files(usages=[SERVER]),
    "purpose": CA.files(usages=[CLIENT]),
}
ELSEWHERE = {"IP address mismatch": CA.files("192.0.2.1")}


@pytest.fixture
def libvirt(box):
    box.install(render_libvirt(plan_of(SMALL)))
    mount_guest_ca(box)
    box.program("virt-admin", 'echo "$*" >>reloads')
    return box


def supply(box, files, folder=layout.CERTIFICATES):
    for name, text in files.items():
        box.write(f"{folder}/{name}", text)


def installed(box):
    return box.read(f"{layout.PKI}/server-cert.pem")


def watch(box, mode="reload"):
    """Starts the watcher, and returns a wait for something that it says."""
    box.start(box.script("watch_certificates.sh", mode, "0.05"), log="/log")
    return lambda text: wait_until(lambda: text in box.read("/log"))


@pytest.mark.parametrize(("other", "chosen"), [("node-1", "tls"), ("node-2", "node-2")])
def test_the_nodes_own_certificate_wins(libvirt, other, chosen):
    files = CA.files() | CA.files(name=other)
    supply(libvirt, files)
    libvirt.succeeds(libvirt.script("certificates.sh", "required"))
    assert {file.name: file.read_text() for file in libvirt.path(layout.PKI).iterdir()} == {
        "ca-cert.pem": CA.pem,
        **dict.fromkeys(("server-cert.pem", "client-cert.pem"), files[f"{chosen}.crt"]),
        **dict.fromkeys(("server-key.pem", "client-key.pem"), files[f"{chosen}.key"]),
    }
    assert libvirt.path(f"{layout.PKI}/server-key.pem").stat().st_mode & 0o777 == 0o640
    kept = {each.name for each in libvirt.path(layout.RUN).iterdir()}
    assert kept == {"pki", "qemu-pki", "vnc-pki"}


def test_only_tls_needs_certificates(libvirt):
    libvirt.succeeds(libvirt.script("certificates.sh", "optional"))
    required = libvirt.script("certificates.sh", "required")
    assert "no ca.crt for the node node-2" in libvirt.refusal(required)
    supply(libvirt, CA.files(seconds=-60))
    assert "is of no use: certificate has expired" in libvirt.refusal(required)


def test_a_placeholder_lets_libvirtd_start_and_leaves_no_ca_key(libvirt):
    libvirt.succeeds(libvirt.script("certificates.sh", "issued"))
    keys = [f.name for f in libvirt.path("/run").rglob("*.*") if "PRIVATE KEY" in f.read_text()]
    assert set(keys) == {"client-key.pem", "server-key.pem"}
    verify = ["openssl", "verify", "-CAfile", "ca-cert.pem", "server-cert.pem"]
    subprocess.run(verify, cwd=libvirt.path(layout.PKI), check=True)
    assert "mismatch" in Identity.installed(Pod(libvirt.root)).fault(ADDRESS)


def test_a_placeholder_never_replaces_a_certificate(libvirt):
    files = CA.files()
    install_certificate(libvirt, files)
    libvirt.succeeds(libvirt.script("certificates.sh", "issued"))
    assert installed(libvirt) == files["tls.crt"]


def test_an_issued_certificate_wins_until_it_is_gone(libvirt):
    supplied, issued = CA.files(), CA.files()
    supply(libvirt, supplied)
    supply(libvirt, issued, layout.ISSUED)
    watch(libvirt, "install")("installed")
    assert installed(libvirt) == issued["tls.crt"]
    libvirt.path(f"{layout.ISSUED}/tls.crt").unlink()
    wait_until(lambda: installed(libvirt) == supplied["tls.crt"])
    assert not libvirt.path(f"{layout.WORK}/reloads").exists()


@pytest.mark.parametrize(
    ("reason", "files"), (UNSOUND | ELSEWHERE).items(), ids=UNSOUND | ELSEWHERE
)
def test_an_unsound_renewal_is_not_installed_and_the_next_one_is(libvirt, reason, files):
    first, last = CA.files(), CA.files()
    install_certificate(libvirt, first)
    libvirt.write(layout.ANNOUNCED_ADDRESS, ADDRESS)
    supply(libvirt, files)
    says = watch(libvirt)
    says(reason)
    assert installed(libvirt) == first["tls.crt"]

    supply(libvirt, last)

    says("libvirtd has loaded")
    assert installed(libvirt) == last["tls.crt"]
    assert "server-update-tls libvirtd" in libvirt.read(f"{layout.WORK}/reloads")


def test_a_secret_is_followed_when_the_kubelet_swaps_its_folder(libvirt):
    volume = libvirt.path(layout.CERTIFICATES)
    versions = {"..1": CA.files(name="node-2"), "..2": CA.files(name="node-2")}
    for version, files in versions.items():
        supply(libvirt, files, f"{layout.CERTIFICATES}/{version}")
    for name in versions["..1"]:
        (volume / name).symlink_to(f"..data/{name}")
    (volume / "..data").symlink_to("..1")
    watch(libvirt)("has loaded")

    (volume / "..next").symlink_to("..2")
    (volume / "..next").replace(volume / "..data")

    wait_until(lambda: installed(libvirt) == versions["..2"]["node-2.crt"])


def test_a_reload_is_tried_until_it_works(libvirt):
    libvirt.program("virt-admin", '[ -e up ] || { echo "no socket"; exit 1; }')
    supply(libvirt, CA.files())
    says = watch(libvirt)
    says("has not loaded the certificate: no socket")
    assert libvirt.path(layout.UNLOADED).exists()
    libvirt.write(f"{layout.WORK}/up")
    says("has loaded")
    assert not libvirt.path(layout.UNLOADED).exists()


@pytest.fixture
def nova(box):
    box.install(render_pool(plan_of(SMALL), "default"))
    box.keep_steps("covered", "announce")
    return box


@pytest.mark.parametrize("files", (UNSOUND | ELSEWHERE).values(), ids=UNSOUND | ELSEWHERE)
def test_nova_is_not_ready_with_a_certificate_that_peers_would_refuse(nova, files):
    install_certificate(nova, files)
    assert f"of no use for migrating over {ADDRESS}" in nova.run(nova.phase("ready")).stderr


def test_nova_is_ready_once_libvirtd_has_loaded_a_sound_certificate(nova):
    install_certificate(nova, Authority("intermediate", CA).files())
    marker = nova.write(layout.UNLOADED)
    assert "libvirtd has not loaded it" in nova.run(nova.phase("ready")).stderr
    marker.unlink()
    nova.succeeds(nova.phase("ready"))


def test_nova_announces_its_address_and_drops_what_nothing_renews(nova):
    nova.write(layout.ADDRESS, "2001:db8::7")
    supply(nova, CA.files(), layout.ISSUED)
    nova.succeeds(nova.phase("start"))
    assert nova.read(layout.ANNOUNCED_ADDRESS) == "2001:db8::7"
    assert not nova.path(layout.ISSUED).exists()
