"""`import`, then `render`: each of Nova's options has the same value, or the report names it."""

import random

import pytest

from novapool.fleet.features import owned_options
from novapool.fleet.nova_options import registry
from novapool.fleet.raw_conf import place_of
from novapool.fleet.releases import find_release
from novapool.readback.control_plane import BUS_OPTIONS
from novapool.readback.settings import MAPPED
from tests.importers.imports import Imported, as_ini

ROUNDS = 12
UUID = "3d2f7a1c-52b4-4e0b-a7c9-8f4e1b6d0a25"
# Values for the options that take only some texts, which the list of options does not describe.
LIKELY = {
    "transport_url": ["rabbit://nova:CANARY@mq1,nova:CANARY@mq2/cell", "rabbit://a:CANARY@b/?x=1"],
    "auth_url": ["https://keystone.example.net/v3"],
    "cpu_models": ["Nehalem", "Nehalem, Haswell-noTSX"],
    "cpu_model_extra_flags": ["pcid", "+PCID, -mpx"],
    "hw_machine_type": ["x86_64=q35", "aarch64=virt,x86_64=pc", "aarch64=virt"],
    "rbd_secret_uuid": [UUID, UUID.upper()],
    "images_rbd_pool": ["vms"],
    "rbd_user": ["cinder"],
    "images_volume_group": ["fast"],
    "cipher": ["aes-cbc-essiv:sha256"],
    "key_size": ["128", "512"],
    "virt_type": ["kvm", "qemu"],
    "images_type": ["default", "flat", "raw", "qcow2", "lvm", "rbd"],
    "cpu_dedicated_set": ["4-31,^8", "4-7, 9"],
    "cpu_shared_set": ["0-3"],
    "device_spec": ['{"vendor_id": "10DE", "product_id": "*"}', '[{"devname": "ens1"}]'],
    "alias": ['{"name": "a", "vendor_id": "10de", "product_id": "2236"}'],
    "reserved_huge_pages": ["node:0,size:2048,count:64", "node:1,size:1GB,count:1"],
    "ovsdb_connection": ["tcp:127.0.0.1:6640", "ssl:192.0.2.1:6640"],
    "host": ["cmp-1"],
}
BY_TYPE = {
    "boolean": ["true", "False", "on", "0"],
    "list": ["a", "a, b", ""],
    "pairs": ["a:b", "a:b,c:d"],
    "url": ["https://example.net/a", "https://me:CANARY@example.net/"],
    "address": ["192.0.2.7", "2001:db8::7"],
    "host": ["192.0.2.7", "node.example.net"],
    "text": ["word", "two words", "a$$b", "$my_ip", "/etc/file", '" padded "', "a#b", ""],
}


def value_for(name, kind, rng):
    if name in LIKELY:
        return rng.choice(LIKELY[name])
    if "secret" in kind:
        return "CANARY"
    if "choices" in kind:
        return rng.choice(kind["choices"])
    if kind["type"] in ("integer", "number"):
        number = min(kind.get("least", 0) + rng.choice((0, 1, 512)), kind.get("most", 1000))
        return str(number if kind["type"] == "integer" else float(number))
    return rng.choice(BY_TYPE[kind["type"]])


def configurations(release):
    """Together they hold every option. Each also has half of those that settings stand for."""
    rng, known = random.Random(release.nova), registry(release.nova)
    places = [(s, n) for s, names in known.sections.items() for n in names if "*" not in s]
    rng.shuffle(places)
    typed = [*MAPPED, *BUS_OPTIONS, ("placement", "auth_url"), *map(place_of, owned_options())]
    for number in range(ROUNDS):
        chosen = {*places[number::ROUNDS], *rng.sample(typed, len(typed) // 2)} & set(places)
        options = {}
        for section, name in sorted(chosen):
            kind = known.sections[section][name]
            lines = range(rng.choice((1, 2)) if "repeats" in kind else 1)
            options[section, name] = [value_for(name, kind, rng) for _ in lines]
        yield options


@pytest.mark.parametrize("release", ["zed", "2025.1", "2026.2"])
def test_every_option_keeps_its_value_or_is_named(tmp_path, release):
    stated = kept = 0
    for options in configurations(find_release(release)):
        text = as_ini(options)
        result = Imported(tmp_path, text, release=release)
        differing = result.differing(text)
        assert result.unnamed(differing) == set()
        assert "CANARY" not in result.text + result.report
        stated += len(options)
        kept += len(options.keys() - differing)
    assert stated > 1000
    assert kept > stated / 2, "naming an option is the exception"
