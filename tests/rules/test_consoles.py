import pytest

from novapool.plan.control_plane import control_plane_needs
from novapool.rules import check
from tests.fleets import TODAY, findings_of, host, plan_of

HOSTS = {"a": host(), "b": host()}
ON, OFF = {"enabled": True}, {"enabled": False}
CONSOLES = [
    ({}, None, None),
    ({}, True, None),
    ({}, False, "127.0.0.1"),
    ({"vnc": OFF}, False, None),
    ({"vnc": ON}, False, "anyone who reaches the hosts"),
    ({"vnc": ON}, True, None),
    ({"spice": ON}, True, "SPICE"),
    ({"serial_console": ON}, True, "serial console"),
    ({"spice": OFF, "serial_console": OFF}, None, None),
]


@pytest.mark.parametrize(("settings", "tls", "words"), CONSOLES)
def test_a_console_without_authentication_is_an_error(settings, tls, words):
    found = findings_of(plan_of(HOSTS, settings, libvirt={"vnc_tls": tls}), "console-open")
    assert [(f.severity, f.hosts, words in f.message) for f in found] == (
        [("error", ("a", "b"), True)] if words else []
    )


def test_vnc_that_was_served_without_tls_needs_its_proxy_prepared_first():
    plan = plan_of(HOSTS, {"vnc": ON})
    (finding,) = findings_of(plan, "console-open")
    assert finding.severity == "error"
    assert finding.remedy.index("certificate") < finding.remedy.index("vnc_tls: true")
    assert "vnc.auth_schemes" in [each.option for each in control_plane_needs(plan)["novncproxy"]]


def test_it_is_waivable_and_spares_hosts_whose_pods_are_not_ours():
    waiver = {"rule": "console-open", "hosts": "a", "reason": "a firewall", "expires": TODAY}
    plan = plan_of(HOSTS, {"spice": ON}, manage_pods="a", waivers=[waiver])
    assert [(f.severity, f.hosts) for f in findings_of(plan, "console-open")] == [("info", ("a",))]


@pytest.mark.parametrize(
    "raw",
    [
        {"spice": ON},
        {"SPICE": ON},
        {"serial_console": ON},
        {"vnc": {"server_listen": "0.0.0.0"}},
        {"vnc": ON},
    ],
)
def test_raw_options_open_no_console(raw):
    errors = [f for f in check(plan_of(HOSTS, {"nova_conf": raw}), TODAY) if f.severity == "error"]
    assert [each.rule for each in errors] == ["nova-conf-override"]


@pytest.mark.parametrize(
    ("vnc", "libvirt", "warned"),
    [
        ({}, {}, False),
        (ON, {}, True),
        (ON, {"vnc_tls": True}, True),
        (OFF, {"vnc_tls": True}, False),
        (ON, {"vnc_tls": False}, False),
        (ON, {"vnc_tls": True, "vnc_ca_config_map": "proxy"}, False),
    ],
)
def test_a_proxy_should_have_a_ca_of_its_own(vnc, libvirt, warned):
    assert bool(findings_of(plan_of(HOSTS, {"vnc": vnc}, libvirt=libvirt), "console-ca")) is warned


@pytest.mark.parametrize(("certificate", "named"), [("own", True), ("node", False)])
def test_the_proxy_is_told_to_trust_the_ca_that_signs_for_qemu(certificate, named):
    plan = plan_of(HOSTS, {"vnc": ON}, libvirt={"vnc_tls": True, "qemu_certificate": certificate})
    (need,) = (each for each in control_plane_needs(plan)["novncproxy"] if "ca_certs" in each.why)
    assert ("CA for guests" in need.why) is named
