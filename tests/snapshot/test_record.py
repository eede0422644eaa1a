"""What a record's history keeps. Clusters hold records, so those in stored/ must always open."""

import json
import lzma
from pathlib import Path

import pytest

from novapool.snapshot import record as records
from novapool.snapshot.record import Applied, Identity, Record


def after(*steps):
    """Each step is an input. With `!`, its `up` has succeeded."""
    record = Record()
    for number, step in enumerate(steps):
        record = record.beginning(step.removesuffix("!"), f"time {number}")
        record = record.settling(reverted=False) if step.endswith("!") else record
    return record


def held(record):
    return [step.text + "!" * step.settled for step in record.history]


def test_an_input_is_recorded_once_with_the_time_of_its_first_try():
    record = after("a!", "a", "b", "b", "b!", "a")
    assert held(record) == ["a!", "b!", "a"]
    assert [step.since for step in record.history] == ["time 0", "time 2", "time 5"]


def test_an_up_that_succeeds_keeps_the_inputs_before_it_unless_it_reverted_them():
    record = after("a!", "b", "a")
    assert held(record.settling(reverted=False)) == ["a!", "b", "a!"]
    assert held(record.settling(reverted=True)) == ["a!"]


def test_the_oldest_inputs_go_first():
    steps = [f"{number}!" for number in range(20)]
    assert held(after(*steps)) == steps[-12:]


def test_the_last_settled_input_outlasts_any_number_of_failures():
    failed = [str(number) for number in range(20)]
    assert held(after("old!", "good!", *failed)) == ["good!", *failed[-11:]]


@pytest.mark.parametrize(("room", "kept"), [(3, ["b!", "d", "e"]), (0, ["b!", "e"])])
def test_large_inputs_go_sooner_but_never_the_settled_or_the_new_one(monkeypatch, room, kept):
    monkeypatch.setattr(records, "_MOST_BYTES", room * len(after("a").history[0].compressed))
    assert held(after("a!", "b!", "c", "d", "e")) == kept


@pytest.mark.parametrize(
    "compressed",
    [
        b"not compressed",
        lzma.compress(b"{}", preset=0)[:-9],
        *(
            lzma.compress(text, preset=0)
            for text in (
                b"\xff",
                b"{}",
                b"[]",
                b'{"files": [], "fleet": {}}',
                b'{"files": {}, "fleet": {"version": 2, "hosts": {}}}',
            )
        ),
    ],
    ids=["garbage", "cut short", "no text", "no keys", "a list", "another shape", "later version"],
)
def test_an_input_that_is_damaged_or_from_a_later_release_has_no_plan(compressed):
    damaged = Applied(compressed, "time 0")
    assert damaged.plan is None
    assert held(Record(history=[damaged]).beginning("a", "time 1"))[1:] == ["a"]


def test_a_stored_record_means_what_it_meant():
    content = json.loads((Path(__file__).parent / "stored/v1-record.json").read_text())

    record = Record.of(content)

    cloud = "nova.example.net:8774/01234567"
    assert record.owner == Identity("5f3a9c0e71b2", "0b6f6c1e-52d7-4c55-8f0e-3a1d9e7c4b20", cloud)
    assert record.stack_name == "prod"
    assert [(step.since, step.settled) for step in record.history] == [
        ("2026-12-01T09:00:00Z", True),
        ("2026-12-02T09:00:00Z", False),
    ]
    first, second = (step.plan for step in record.history)
    assert {name: (host.pool, host.group) for name, host in first.hosts.items()} == {
        "a": ("default", "intel-6-106-6"),
        "b": ("epyc", "amd-23-49-0"),
    }
    assert first.pools["epyc"].settings.images.backend == "raw"
    assert (second.fleet.name, second.fleet.spec.cpu_map) == ("stored", "map")
    assert second.pools["scratch"].settings.images.lvm.volume_group == "scratch"
    assert "cmp-1" in second.fleet.cpus
