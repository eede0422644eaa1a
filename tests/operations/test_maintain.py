"""A campaign on a cloud in memory, with a real command."""

import datetime
import itertools

import pytest

from novapool.operations.leave import Evacuation, undo
from novapool.operations.run import Run
from novapool.schedule.model import Allowed, Request
from novapool.snapshot import DRAINED, EVACUATED, JOINING
from tests.operations.night import Killed, Night
from tests.schedule.clouds import Small

HOSTS, LOST = list("abcdef"), "host-lost-flag"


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


@pytest.mark.parametrize("drained", [False, True])
@pytest.mark.parametrize("again", [{}, {"restarts": True, "selection": "other"}])
def test_no_later_run_forgets_a_lost_flag(night, drained, again):
    if drained:
        night.disable(night.services["a"], DRAINED)
    assert rules(night.maintain(["a"], command=night.command('touch "$1.lost"')))[0] == LOST
    assert (rules(night.maintain(["a"], **again))[0], night.disabled) == (LOST, ["a"])

    assert rules(night.maintain(["b"], restarts=True, selection="b")) == []
    assert rules(night.maintain(["a"]))[0] == LOST


def test_a_host_whose_command_has_started_is_not_enabled_unchecked(night):
    night.small.servers.clear()
    lossy = night.command('case $1 in c|d) touch "$1.lost"; sleep 0.3; exit 255;; esac')

    assert rules(night.maintain(command=lossy))[0] == "command-failed"
    assert (rules(night.maintain())[0], night.disabled) == (LOST, ["c", "d"])


def test_a_host_that_comes_back_without_its_agent_stops_the_campaign(night):
    campaign = night.maintain(command=night.command('touch "$1.mute"'), per_zone="1", seconds=0.3)
    assert "Neutron has no live agent" in campaign.run.findings[0].message
    assert (sum(boots(night)), len(night.disabled)) == (1, 1)


def test_a_host_that_is_enabled_while_it_waits_is_emptied_again(night):
    class Colleague(list):
        def append(self, line):
            if line.startswith("b: empty; it waits"):
                night.enable(night.services["b"])
                night.small.server("b")
            assert not (line.startswith("b: running") and night.on("b"))

    night.small.servers.clear()
    night.said = Colleague()
    assert rules(night.maintain(["a", "b"], command=night.command("sleep 0.2"))) == []
    assert (len(night.log), night.boots("b")) == (1, 1)


def test_a_host_that_waits_for_its_zone_is_never_enabled(night):
    night.disable(night.services["a"], JOINING)

    assert (rules(night.maintain(["a"])), night.boots("a")) == (["host-joining"], 1)
    run = Run(night, print)
    run.under_lock("", lambda: undo(run, ["a"]))

    assert (night.services["a"].enabled, night.services["a"].reason) == (False, JOINING)


def test_a_begun_host_that_is_stuck_does_not_hold_the_window_open(night):
    night.maintain(command=["false"], per_zone="1")
    night.small.server(*night.disabled, status="SHUTOFF")

    past = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)
    assert "window-over" in rules(night.maintain(skips=True, until=past))
    assert boots(night) == [0] * 6
    assert rules(night.maintain(skips=True))[-1] == "host-in-campaign"


def test_a_host_that_is_down_and_runs_no_guest_is_left_out(night):
    night.small.servers.clear()
    night.small.server("a", status="SHUTOFF")
    night.dead = {"a"}
    campaign = night.maintain(allowed=Allowed(stopped=True))
    assert (campaign.skipped, len(campaign.done)) == ({"a": "it is down"}, 5)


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
