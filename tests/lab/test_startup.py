"""The start-up rules, against the real nova-compute of Zed and of the newest release."""

from xml.etree import ElementTree

import pytest

from novapool.render import render_pool
from tests.lab.novas import NEWEST, NOVAS, pod_of
from tests.startup.cases import BOOT, IN_THE_LAB, Case, raw


def start(novas, folder, cases, release):
    pods = []
    for index, case in enumerate(cases):
        text = render_pool(case.plan(folder / str(index)), "default").config_map["data"][
            "nova.conf"
        ]
        pods.append(pod_of(folder / str(index), text, case.host))
    return novas.start(pods, release)


@pytest.mark.parametrize("release", NOVAS)
def test_nova_fails_exactly_where_check_says_and_for_that_reason(tmp_path, novas, release):
    cases = {name: case for name, case in IN_THE_LAB.items() if case.release == release}
    answers = start(novas, tmp_path, cases.values(), release)
    wrong = {}
    for (name, case), answer in zip(cases.items(), answers, strict=True):
        if case.nova:
            at_boot = case.rule == BOOT or "rng_dev_path" in str(case.settings)
            agrees = case.nova in answer.get("unbuilt" if at_boot else "refused", "")
        else:
            agrees = "guest" in answer and case.guest in answer["guest"]
        if not agrees:
            wrong[name] = answer
    assert wrong == {}


@pytest.mark.parametrize(("release", "against"), [("zed", "host"), (NEWEST, "hypervisor")])
def test_nova_compares_each_model_with_the_flags_unless_told_to_skip(
    tmp_path, novas, release, against
):
    cpu = {"vcpu_type": "Nehalem,Skylake-Server", "cpu_extra_flags": "-hle,pcid"}
    skipping = raw("workarounds.skip_cpu_compare_at_startup", True, **cpu)
    cases = [Case(settings, release=release) for settings in (cpu, skipping)]
    compared, skipped = start(novas, tmp_path, cases, release)
    flags = {"hle": "disable", "pcid": "require"}
    assert compared["compared"] == [[against, m, flags] for m in ("Nehalem", "Skylake-Server")]
    assert skipped["compared"] == []
    assert ElementTree.fromstring(skipped["guest"]).findtext("cpu/model") == "Nehalem"
