"""A campaign on a cloud in memory, with a real command."""

import datetime
import itertools

import pytest

from novapool.operations.leave import Evacuation
from novapool.operations.run import Run
from novapool.schedule.model import Allowed, Request
from novapool.snapshot import EVACUATED
from tests.operations.night import Killed, Night
from tests.schedule.clouds import Small

HOSTS = list("abcdef")


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.setattr("novapool.operations.run.pauses", lambda *_: itertools.repeat(0.01))
    small = Small().host(*HOSTS)
    for name in HOSTS:
        small.server(name, 3, 2, 1)
    return Night(small, tmp_path)


def rules(campaign):
    return [finding.rule for finding in campaign.run.findings]


def boots(night):
    return [night.boots(name) for name in HOSTS]


def test_a_run_makes_the_moves_of_its_dry_run_and_reboots_only_empty_hosts(night):
    planned = night.small.plan("in_waves", per_zone="34%")
    say = night.said.append

    def check(line):
        host, _, doing = line.partition(": ")
        assert not (doing.startswith("running") and (night.on(host) or host not in night.disabled))
        assert len(night.disabled) <= 2
        say(line)

    night.said = type("Lines", (list,), {"append": staticmethod(check)})()
    campaign = night.maintain()

    assert (rules(campaign), boots(night), night.disabled, night.objects) == ([], [1] * 6, [], {})
    assert campaign.waves == [wave.hosts for wave in planned.waves]
    assert [(move.server, *move[2:]) for move in campaign.run.moves] == planned.moves


def test_nothing_starts_while_a_guest_is_stuck_unless_the_operator_decides(night):
    night.small.server("c", status="SHUTOFF")

    assert rules(night.maintain()) == ["servers-stay"]
    assert (night.log, boots(night), night.disabled, night.objects) == ([], [0] * 6, [], {})

    assert not night.maintain(skips=True).run.failed.is_set()
    assert boots(night) == [1, 1, 0, 1, 1, 1]
    assert night.maintain(["c"], Allowed(stopped=True)).done == ["c"]


def test_a_host_that_loses_a_flag_stops_the_campaign_before_its_twin_is_touched(night):
    night.small.servers.clear()
    lossy = night.command('touch "$1.lost"')

    campaign = night.maintain(command=lossy)

    lost = campaign.run.findings[0]
    assert (lost.rule, lost.hosts, lost.missing) == ("host-lost-flag", ("a",), ("avx2",))
    assert (campaign.waves, boots(night), night.disabled) == (
        [["a", "b"]],
        [1, 0, 0, 0, 0, 0],
        ["a"],
    )
    assert rules(night.maintain(command=lossy))[0] == "host-lost-flag"

    night.maintain(allowed=Allowed(["host-lost-flag"]), command=lossy)
    assert (boots(night), night.disabled) == ([1] * 6, [])


def test_a_failed_command_is_repeated_and_one_that_reboots_nothing_enables_nothing(night):
    assert rules(night.maintain(command=night.command("echo no space; exit 3"))) == [
        "command-failed",
        "host-in-campaign",
    ]
    assert "a: | no space" in night.said
    assert rules(night.maintain(command=["true"], seconds=0.1))[0] == "host-not-back"
    assert night.disabled == ["a"]

    assert rules(night.maintain(command=["true"], reboots=False)) == []
    assert (boots(night), night.disabled) == ([0] * 6, [])


def test_without_a_command_it_waits_for_a_new_boot_id(night):
    class Rebooting(list):
        def append(self, line):
            if line.endswith("reboot it now"):
                (night.folder / line[0]).write_text("boot\n")

    night.said = Rebooting()
    assert (rules(night.maintain(command=[])), boots(night)) == ([], [1] * 6)


def test_a_hosts_name_is_never_shell_text(night):
    script = 'printf "%s|%s" "$1" "$NOVAPOOL_HOST" >"$2"'
    night.maintain(
        ["a"], command=["sh", "-c", script, "sh", "{host}", f"{night.folder}/x"], reboots=False
    )
    assert (night.folder / "x").read_text() == "a|a"


def test_no_host_begins_after_the_window_and_the_next_run_goes_on(night):
    class Window(datetime.datetime):
        def __lt__(self, now):
            return any(boots(night))

    first = night.maintain(until=Window(2000, 1, 1))
    assert (rules(first), first.run.failed.is_set()) == (["window-over"], False)
    assert (sum(boots(night)), night.disabled) == (len(first.waves[0]), [])

    assert rules(night.maintain(selection="pool b")) == ["campaign-unfinished"]
    night.maintain()
    assert (boots(night), night.objects) == ([1] * 6, {})


@pytest.mark.parametrize("changes", range(1, 54, 3))
def test_after_a_kill_at_any_point_the_next_run_finishes(night, changes):
    count = itertools.count(1)

    def kill(_):
        if next(count) >= changes:
            raise Killed

    night.before_change = kill
    with pytest.raises(Killed):
        night.maintain()
    night.before_change = lambda _: None

    assert rules(night.maintain()) == []
    assert (min(boots(night)), night.disabled, night.objects) == (1, [], {})
    assert sum(boots(night)) <= len(HOSTS) + 2


def test_it_plans_again_and_says_why_when_the_cloud_has_changed(night):
    def arrive(what):
        if what == "enable" and len(night.small.servers) == 18:
            night.small.server(night.small.plan("in_waves", per_zone="34%").waves[0].hosts[0])
            night.small.server("f")

    night.before_change = arrive
    assert (rules(night.maintain()), boots(night)) == ([], [1] * 6)
    assert [line for line in night.said if line.startswith("planning again, because")]


def test_a_refused_guest_is_offered_another_host_and_then_stops_the_run(night):
    first = night.small.plan("in_waves", ["a"]).moves[0]
    night.refuses = {(first.server, first.destination)}
    assert rules(night.maintain(["a"])) == []
    assert f"a: planning again, because it still has {first.server} ({first.server})" in night.said

    night.refuses = {(night.on("f")[0], name) for name in HOSTS}
    assert rules(night.maintain(["f"]))[0] == "migration-refused"
    assert night.boots("f") == 0


def test_only_a_host_that_is_down_is_evacuated_and_no_local_disk_is_lost_unasked(night):
    def evacuate(*rebuilt):
        run = Run(night, night.said.append)
        run.under_lock("", Evacuation(run, Request(["a"], Allowed(rebuilt=rebuilt)), 5).carry_out)
        return [finding.rule for finding in run.findings]

    assert (evacuate("a.1"), night.log, night.disabled) == (["host-alive"], [], [])

    night.dead, night.refuses = {"a"}, {("a.1", "b")}
    assert (evacuate("a.1"), night.on("a")) == (["disk-lost"], ["a.2", "a.3"])
    assert (evacuate("a.2", "a.3"), night.services["a"].mark) == ([], EVACUATED)
