"""What `status` makes of dead hosts, and of what it could not read."""

import datetime
from dataclasses import replace

import pytest

from novapool.cloud.connections import CloudError
from novapool.report.metrics import write_metrics
from novapool.report.operations import old_guests_text, status_json
from novapool.rules.model import errors_in
from novapool.snapshot.readings import certificate_end
from tests.cloud.site import Cloud
from tests.monitoring.test_alerts import die
from tests.schedule.test_routes import guest


@pytest.fixture
def cloud():
    return Cloud()


def errors(status):
    return {found.rule: found for found in errors_in(status.findings)}


def test_a_dead_host_is_an_error_only_with_guests_and_a_dead_zone_is_named(cloud):
    cloud.ready["b"] = False
    assert errors(cloud.status(None)) == {}

    cloud.ready = {"a": False, "b": True}
    (found,) = errors(cloud.status(None)).values()
    assert (found.rule, found.hosts, "1 guest" in found.message) == ("host-dead", ("a",), True)
    assert "novapool evacuate" in found.remedy
    assert errors(cloud.status(None, ["b"])) == {}

    cloud.ready["b"] = False
    (found,) = errors(cloud.status(None)).values()
    assert found.message == "every host of the zone nova is down, with 1 guest"


def test_what_was_not_read_is_null_and_has_no_sample(cloud, tmp_path):
    def refuse(_):
        raise CloudError("Placement is away")

    assert (
        status_json(cloud.status(None)).items() >= {"older_guests": [], "undrainable": []}.items()
    )
    cloud.silent, cloud.rooms = {"a"}, refuse
    cloud.services["b"] = replace(cloud.services["b"], id="")
    die(cloud, "b")

    status = cloud.status(None)
    found = status_json(status)
    write_metrics(tmp_path / "metrics", status)

    assert (found["older_guests"], found["undrainable"]) == (None, None)
    assert [host["guests"] for host in found["hosts"].values()] == [1, None]
    assert errors(status)["host-dead"].hosts == ("b",)
    samples = (tmp_path / "metrics").read_text()
    for absent in ("_old_guests{", "_undrainable{", '_guests{fleet="novapool",host="b"'):
        assert absent not in samples


def test_old_guests_are_listed_with_their_project_and_age(cloud):
    cloud.domain = guest("Penryn")
    cloud.web = replace(cloud.web, project="shop", created="2026-01-01T10:00:00Z")

    _, row, total = old_guests_text(cloud.status(None), datetime.date(2026, 3, 2))

    assert " ".join(row.split()).count("shop 1 web 60 days a Penryn instead of Nehalem") == 1
    assert total == "Guests with an earlier CPU: 1, in 1 project"


def test_a_certificates_end_is_read_as_openssl_prints_it():
    assert certificate_end("notAfter=Jan  2 00:00:01 1970 GMT\n") == 86401
    assert certificate_end("") is None
