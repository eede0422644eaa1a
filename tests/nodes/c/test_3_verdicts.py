"""What novapool foretells from discovered facts, against what Nova, libvirt and KVM then do."""

import re

from lab.nodes.project import FLEET_FILE
from tests.nodes.c.unlike import POOR, RICH, ask, fleet
from tests.nodes.patience import eventually

WESTMERE = {"vcpu_type": "Westmere"}


def refused_at_start(site):
    """The hosts on which nova-compute is foretold not to start, with the flags that they lack."""
    findings = ask(site, "check", FLEET_FILE)["findings"]
    assert [each for each in findings if each["rule"] == "cpu-startup-unknown"] == []
    errors = [each for each in findings if each["rule"] == "cpu-startup"]
    return {host: each["missing"] for each in errors for host in each["hosts"]}


def blockers(site, source, destination):
    """The flags that each kind of blocker names. There are none on a clear path."""
    answer = ask(site, "why", FLEET_FILE, source, destination)
    assert answer["verdict"] == ("blocked" if answer["blockers"] else "clear"), answer
    return {each["kind"]: sorted(each["missing"]) for each in answer["blockers"]}


def baseline(site):
    site.declare(**fleet())
    advice = ask(site, "baseline", "--fleet", FLEET_FILE)["recommended"]
    return {"vcpu_type": advice["model"], "cpu_extra_flags": advice["extra_flags"]}


def last_words(site, node):
    """The log of a nova-compute that has exited, if one has."""
    pods = site.pods(node, "nova-compute")
    statuses = [each for pod in pods for each in pod["status"].get("containerStatuses", ())]
    exited = any(each["lastState"] for each in statuses if each["name"] == "nova-compute")
    return exited and site.log(node, "nova-compute", "--previous")


def flags_that_libvirt_missed(site, guest):
    log = site.log(guest.host, "nova-compute")
    refusal = re.findall(rf"{guest.id}.*missing features: ([\w,.-]+)", log)[-1]
    return sorted(refusal.split(","))


def test_under_host_model_the_poorer_cpu_refuses_a_guest(site):
    site.deploy(**fleet())
    assert refused_at_start(site) == {}

    with site.guest(RICH) as guest:
        assert "aes" in guest.flags
        assert blockers(site, RICH, POOR) == {"cpu": ["aes", "avx2"]}
        assert not guest.try_live_migration(POOR)
        assert flags_that_libvirt_missed(site, guest) == ["aes", "avx2"]


def test_under_host_model_the_richer_cpu_takes_a_guest(site):
    site.deploy(**fleet())

    with site.guest(POOR) as guest:
        assert "aes" not in guest.flags
        assert blockers(site, POOR, RICH) == {}
        guest.live_migrate(RICH)


def test_a_named_model_starts_and_arrives_only_where_the_cpu_has_it(site):
    site.declare(**fleet(WESTMERE, WESTMERE))
    assert refused_at_start(site) == {POOR: ["aes"]}
    before = site.live.pods()

    waiver = {"rule": "cpu-startup", "hosts": [POOR], "reason": "To see", "expires": "2999-01-01"}
    site.declare(**fleet(WESTMERE, WESTMERE, waivers=[waiver], timeouts={"rollout": 1}))
    assert "made no progress" in site.up(succeeds=False)

    site.wait_for_successor(RICH, "nova-compute", before[RICH]["nova-compute-rich"])
    with site.guest(RICH) as guest:
        assert "aes" in guest.flags
        assert "InvalidCPUInfo" in eventually(lambda: last_words(site, POOR), "Nova to give up")

        common = baseline(site)
        site.deploy(**fleet(common, common))

        site.declare(**fleet(common | {"earlier": [WESTMERE]}, common))
        assert blockers(site, RICH, POOR) == {"cpu": ["aes"]}
        assert not guest.try_live_migration(POOR)
        assert flags_that_libvirt_missed(site, guest) == ["aes"]


def test_the_recommended_baseline_starts_on_both_and_migrates_both_ways(site):
    common = baseline(site)
    site.deploy(**fleet(common, common))
    assert refused_at_start(site) == {}

    with site.guest(RICH) as guest:
        assert {"aes", "bmi2"} & guest.flags == {"bmi2"}, "it gives up only what one host lacks"
        for source, destination in ((RICH, POOR), (POOR, RICH)):
            assert blockers(site, source, destination) == {}
            guest.live_migrate(destination)
