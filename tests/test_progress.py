import io

from novapool.base import progress
from tests.fleets import findings_of, host, plan_of


class Terminal(io.StringIO):
    def isatty(self):
        return True

    @property
    def shown(self):
        line = ""
        for text in self.getvalue().split("\r"):
            line = text + line[len(text) :]
        return line.rstrip()


def test_a_terminal_shows_how_far_a_loop_is_and_is_blank_afterwards():
    terminal = Terminal()
    with progress.shown_on(terminal, after=0):
        shown = [terminal.shown for _ in progress.tracked(range(1200), "Counting")]
        assert (shown[0], len(shown), terminal.shown) == ("Counting: 0 of 1,200", 1200, "")


def test_the_line_is_blank_after_an_interrupted_loop():
    terminal = Terminal()
    with progress.shown_on(terminal, after=0):
        loop = iter(progress.tracked("abc", "Counting"))
        next(loop)
    assert "Counting" in terminal.getvalue()
    assert not terminal.shown


def test_a_pipe_and_short_work_show_nothing():
    for stream, after in ((io.StringIO(), 0), (Terminal(), 3600)):
        with progress.shown_on(stream, after):
            assert list(progress.tracked("abc", "Counting")) == ["a", "b", "c"]
        assert not stream.getvalue()


def test_reading_and_judging_a_fleet_are_tracked():
    reading, judging = Terminal(), Terminal()
    with progress.shown_on(reading, after=0):
        plan = plan_of({"a": host(), "b": host("rome")})
    with progress.shown_on(judging, after=0):
        findings_of(plan, "host-undrainable")
    assert "Reading CPU facts: 0 of 2" in reading.getvalue()
    assert "Applying rules" in judging.getvalue()
