"""What is concluded from Nova's and Placement's answers, against a cloud on loopback."""

import datetime

import pytest

from novapool.cloud.connections import CloudError
from novapool.snapshot import Service
from tests.cloud.server import LATE, LOST
from tests.cloud.site import Cloud

ACTION, SWITCH = "POST /nova/servers/1/action", "PUT /nova/os-services/s"
SERVICE = Service("s", True, True, "", "nova")


def server(task=None):
    state = {"OS-EXT-STS:task_state": task, "OS-EXT-STS:power_state": 1, "status": "ACTIVE"}
    return {"id": "1", "name": "web", "OS-EXT-SRV-ATTR:host": "a", "flavor": {"ram": 1}, **state}


def migration(status, minutes_ago=0):
    changed = datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=minutes_ago)
    ends = {"source_compute": "a", "dest_compute": "b", "instance_uuid": "1"}
    return {"id": 7, "status": status, "updated_at": f"{changed:%Y-%m-%dT%H:%M:%S.%f}", **ends}


def test_hypervisors_are_paged_past_a_short_page(api, nova):
    pages = {None: ["1"], "1": ["2", "3"], "3": []}
    api.on(
        "GET /nova/os-hypervisors/detail",
        lambda asked: {"hypervisors": [{"id": id} for id in pages[asked.query.get("marker")]]},
    )
    assert [each["id"] for each in nova.hypervisors()] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("record", "task", "stalled", "counts"),
    [
        (("confirming", 1), None, True, True),
        (("running", 9), None, False, True),
        (("running", 11), None, True, False),
        (("running", 11), "migrating", True, True),
        (("running", 11), "migrating", False, False),
        (("completed", 0), None, True, False),
    ],
)
def test_a_migration_counts_if_it_is_recent_or_its_server_has_a_task(
    api, nova, record, task, stalled, counts
):
    api.on("GET /nova/os-migrations", {"migrations": [migration(*record)]})
    api.on("GET /nova/servers/1", {"server": server(task)})

    for host in ("a", None):
        assert nova.migrating(host, stalled=stalled) == ({"a": {"1"}, "b": {"1"}} if counts else {})


def test_a_host_is_occupied_by_a_server_or_by_an_allocation(api, nova):
    hosts = ["serving", "recycling", "awaiting", "empty", "unregistered"]
    listed = {("serving", None), ("recycling", "SOFT_DELETED")}
    providers = [
        {"name": f"{h}.example.net", "uuid": h, "parent_provider_uuid": None} for h in hosts[:4]
    ]

    def servers(asked):
        return {
            "servers": [server()] * ((asked.query["host"], asked.query.get("status")) in listed)
        }

    api.on("GET /nova/servers", servers)
    api.on("GET /nova/os-hypervisors/detail", {"hypervisors": []})
    api.on("GET /placement/resource_providers", {"resource_providers": providers})
    api.on(
        "GET /placement/resource_providers/awaiting/usages", {"usages": {"VCPU": 0, "DISK_GB": 2}}
    )
    api.on("GET /placement/resource_providers/empty/usages", {"usages": {"VCPU": 0}})
    assert nova.occupied(hosts) == {"serving", "recycling", "awaiting"}

    api.on("GET /placement/resource_providers/empty/usages", 500)
    with pytest.raises(CloudError, match="from Placement"):
        nova.occupied(hosts)


@pytest.mark.parametrize(("more", "asked"), [(False, 0), (True, 2 * 28 + 1)])
def test_many_hosts_are_asked_one_by_one_only_if_the_servers_fill_a_page(api, nova, more, asked):
    hosts = ["a", "b", *(f"empty-{number}" for number in range(28))]
    page = {"servers": [server()], "servers_links": [{"rel": "next"}] * more}
    api.on("GET /nova/servers/detail", page)
    api.on("GET /nova/servers", lambda got: {"servers": [server()] * (got.query["host"] == "b")})
    api.on("GET /nova/os-hypervisors/detail", {"hypervisors": []})
    api.on("GET /placement/resource_providers", {"resource_providers": []})

    assert nova.occupied(hosts) == ({"a", "b"} if more else {"a"})
    assert len(api.got("GET /nova/servers")) == asked


def test_the_service_of_a_cell_that_is_down_is_known_but_not_counted(api, nova):
    working = {"id": "s", "host": "a", "state": "up", "status": "enabled", "zone": "nova"}
    api.on("GET /nova/os-services", {"services": [working, {"host": "b", "status": "UNKNOWN"}]})
    assert (set(nova.compute_services()), nova.services()) == ({"a", "b"}, {"a"})


@pytest.mark.parametrize("answer", [LATE, LOST, 504], ids=["late", "lost", "504"])
@pytest.mark.parametrize(("reason", "sent"), [("ours", 1), ("another", 2)])
def test_a_change_that_nova_saved_counts_although_its_answer_was_late(
    api, nova, monkeypatch, answer, reason, sent
):
    if answer is LATE:
        monkeypatch.setattr("novapool.cloud.nova._SWITCH_SECONDS", 0.05)
    saved = {"id": "s", "host": "a", "status": "disabled", "disabled_reason": reason}
    api.on(SWITCH, answer, 200)
    api.on("GET /nova/os-services", {"services": [saved]})

    nova.disable(SERVICE, "ours")

    asked = {"status": "disabled", "disabled_reason": "ours"}
    assert [each.body for each in api.got(SWITCH)] == [asked] * sent


def test_a_change_that_nova_refuses_is_a_fault(api, nova):
    api.on(SWITCH, 400)
    api.on("GET /nova/os-services", {"services": [{"id": "s", "status": "disabled"}]})
    with pytest.raises(CloudError, match="Nova did not take PUT /os-services/s"):
        nova.enable(SERVICE)


def test_a_trait_is_written_again_after_novas_own_write_and_keeps_that(api, nova):
    path = "/placement/resource_providers/u/traits"
    read = [
        {"traits": ["OLD", *new], "resource_provider_generation": len(new)} for new in ([], ["A"])
    ]
    api.on("GET /placement/resource_providers", {"resource_providers": [{"uuid": "u"}]})
    api.on(f"GET {path}", *read)
    api.on(f"PUT {path}", 409, 200)

    nova.set_trait("a", "OLD", held=False)

    assert api.got(f"PUT {path}")[-1].body == {"traits": ["A"], "resource_provider_generation": 1}


@pytest.fixture
def cloud(nova):
    """It asks the server for migrations and their records."""
    cloud = Cloud()
    cloud.live_migrate, cloud.last_migration = nova.live_migrate, nova.last_migration
    return cloud


def test_a_drain_whose_answer_is_lost_follows_the_migrations_record(api, cloud):
    def end(_):
        cloud.end_migration("completed", "b", qemu_on="b", host="b")
        return {"migrations": [migration("completed")]}

    none = {"migrations": []}
    api.on(ACTION, LOST)
    api.on("GET /nova/os-migrations", none, none, 503, {"migrations": [migration("running")]}, end)

    run = cloud.drain()

    assert (run.findings, [each.destination for each in run.moves]) == ([], ["b"])
    assert len(api.got(ACTION)) == 1


def test_a_drain_whose_request_is_lost_stops_and_does_not_ask_again(api, cloud, slept):
    def none(_):
        slept.append(30)
        return {"migrations": []}

    api.on(ACTION, 502)
    api.on("GET /nova/os-migrations", none)

    (finding,) = cloud.drain().findings

    assert (finding.rule, len(api.got(ACTION))) == ("api-failed", 1)
    assert "no record of the request" in finding.message
