"""`nova_conf` and its option list, against the real Nova of Zed and of the newest release."""

import json

import pytest

from novapool.fleet.nova_options import fault_in, registry
from novapool.fleet.releases import find_release
from novapool.rules import check
from scripts.generate_nova_options import TARGET, dump
from tests.fleets import TODAY
from tests.lab.novas import NASTY, NOVAS
from tests.render.fleets import SMALL, plan_of

pytestmark = pytest.mark.parametrize("release", NOVAS)

# Converted by code of their own, which the list does not describe.
OWN_TYPES = ("capabilities", "unified_limits_resource_list")
SAMPLES = [
    *["", "0", "1", "-1", "-2", "256", "65536", "1.5", "1e3", " 7 ", "On", "maybe", "None", "none"],
    *["a,b", "1,2,", "a:b", "a:b,a:c", "192.0.2.1", "2001:db8::1", "1.2.3", "host.example.", "-a"],
    *["https://example.net/x", "ws://example.net", "/path", "VGPU", "x" * 300],
]


def test_the_list_is_what_nova_has(release):
    nova = find_release(release).nova
    listed = {}
    for section, name, first, last, kind in json.loads(TARGET.read_bytes())["options"]:
        if first <= nova <= last:
            listed.setdefault(section, {})[name] = kind
    assert listed == dump(nova)["sections"], "run `python -m scripts.generate_nova_options`"


def test_values_are_judged_as_oslo_config_judges_them(novas, release):
    options = registry(find_release(release).nova)
    cases = [
        (section, name, [*SAMPLES, *kind.get("choices", ())])
        for section, kinds in options.sections.items()
        for name, kind in kinds.items()
        if name not in OWN_TYPES
    ]
    verdicts = novas.convert(cases, release)
    asked = [(case, taken) for case, taken in zip(cases, verdicts, strict=True) if taken]
    assert len(asked) > 600
    differing = [
        (section, name, text, real)
        for (section, name, texts), taken in asked
        for text, real in zip(texts, taken, strict=True)
        if real != (fault_in(options.find((section, name))[0], text) is None)
    ]
    assert not differing, str(differing)


def test_raw_values_read_back_exactly(prepare, novas, release):
    texts = [text for text in NASTY if text.isprintable()]
    conf = {
        "DEFAULT": {
            "debug": True,
            "tempdir": "$nope \\$x",
            "default_log_levels": ["$a=INFO", "c=10"],
        },
        "oslo_policy": {"policy_dirs": texts},
        "upgrade_levels": {"compute": "zed"},
        "neutron": {"metadata_proxy_shared_secret": {"secret": "metadata"}, "timeout": 7},
    }
    plan = plan_of(SMALL, {"openstack_release": release, "defaults/nova_conf": conf})
    assert [each for each in check(plan, TODAY) if each.severity == "error"] == []
    (answer,) = novas.ask("read", [prepare(plan, "default", "'$ecret")], release)
    assert answer["problems"] == []
    assert (
        answer["values"].items()
        >= {
            "DEFAULT.debug": True,
            "DEFAULT.tempdir": "$nope \\$x",
            "DEFAULT.default_log_levels": ["$a=INFO", "c=10"],
            "oslo_policy.policy_dirs": texts,
            "upgrade_levels.compute": "zed",
            "neutron.metadata_proxy_shared_secret": "'$ecret",
            "neutron.timeout": 7,
        }.items()
    )
