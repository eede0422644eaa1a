"""A pool's Secret. That Nova reads its values back exactly is shown in tests/lab."""

import pytest

from novapool.render import SecretTemplate, render_pool
from tests.render.fleets import CINDER_FSID, EVERYTHING, SMALL, plan_of, sections

KEY = "AQ" + "A" * 36 + "=="


@pytest.fixture
def secret() -> SecretTemplate:
    template = render_pool(plan_of(EVERYTHING), "lvm").secret
    assert template
    return template


def test_a_pool_that_needs_no_secret_has_none() -> None:
    assert render_pool(plan_of(SMALL), "default").secret is None


def test_a_pool_needs_only_its_own_secrets(secret: SecretTemplate) -> None:
    assert secret.needs == (
        "cinder_ceph_key",
        "keystone_password",
        "message_bus_password",
        "neutron_password",
    )
    assert not {"data", "stringData"} & secret.manifest.keys()


def test_each_value_lands_in_its_place_without_its_newline(secret: SecretTemplate) -> None:
    values = {name: f"{name.upper()}\n" for name in secret.needs}
    data = secret.fill(values | {"cinder_ceph_key": f"{KEY}\n"})
    options = sections(data.pop("credentials.conf"))
    assert data == {f"ceph-{CINDER_FSID}.key": KEY}
    assert options["neutron"] == {"password": "NEUTRON_PASSWORD"}
    assert options["service_user"] == {"password": "KEYSTONE_PASSWORD"}
    assert ":MESSAGE_BUS_PASSWORD@bus-1:5671," in options["DEFAULT"]["transport_url"]


@pytest.mark.parametrize("value", ["hush\n[x]", "hush\n\n", "hush\r", "hush\0", "hush\udc80", ""])
def test_a_value_that_cannot_be_written_is_named_not_shown(
    secret: SecretTemplate, value: str
) -> None:
    with pytest.raises(ValueError, match="neutron_password") as error:
        secret.fill(dict.fromkeys(secret.needs, "fine") | {"neutron_password": value})
    assert "hush" not in repr(error.value)


@pytest.mark.parametrize(
    "value", ["key = hush", "hush hush", '"hush"', "hush" + KEY[:-1], "hushé", "hush-_==", " "]
)
def test_a_ceph_key_that_is_not_base64_is_named_not_shown(
    secret: SecretTemplate, value: str
) -> None:
    with pytest.raises(ValueError, match="cinder_ceph_key is not base64") as error:
        secret.fill(dict.fromkeys(secret.needs, "a password") | {"cinder_ceph_key": value})
    assert "hush" not in repr(error.value)
    assert error.value.__context__ is None


def test_a_missing_value_is_named(secret: SecretTemplate) -> None:
    with pytest.raises(ValueError, match="cinder_ceph_key is not set"):
        secret.fill({})


def test_a_bus_password_that_nova_would_print_is_refused(secret: SecretTemplate) -> None:
    values = dict.fromkeys(secret.needs, "hush/hush") | {"cinder_ceph_key": KEY}
    with pytest.raises(ValueError, match="message_bus_password holds a slash") as error:
        secret.fill(values)
    assert "hush" not in repr(error.value)
    assert "hush/hush" in secret.fill(values | {"message_bus_password": "x"})["credentials.conf"]
