import time

import pytest

from novapool.base.files import MAX_DEPTH
from novapool.fleet import document
from tests.fleet.files import HEAD, load, problems
from tests.fleets import CPUS

START = HEAD + "hosts: {}\n"


def doubling(first, step):
    rest = (f"x-{n}: &a{n} {step.replace('@', f'*a{n - 1}')}\n" for n in range(1, 60))
    return f"x-0: &a0 {first}\n{''.join(rest)}"


BOMBS = {
    "lists": (doubling("[a, b]", "[@, @]"), "aliases expand"),
    "merges": (doubling("{a: b}", "{<<: [@, @]}"), "aliases expand"),
    "long text": (f"x-a: &a {'a' * 10**6}\nx-b: [{'*a, ' * 1000}]\n", "aliases expand"),
    "long text in a list": (f"x-a: &a [{'a' * 10**6}]\nx-b: [{'*a, ' * 1000}]\n", "aliases expand"),
    "brackets": ("x-a: " + "[" * 10**6, "nested deeper"),
    "dashes": ("x-a:\n" + "- " * 10**5, "nested deeper"),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_bomb_is_refused_at_once(tmp_path, kind):
    bomb, cause = BOMBS[kind]
    started = time.process_time()
    (problem,) = problems(tmp_path, START + bomb)
    assert time.process_time() - started < 2
    assert cause in problem


def test_nesting_is_allowed_up_to_the_limit(tmp_path):
    def nested(levels):
        return f"{START}x-a: {'[' * (levels - 1)}{']' * (levels - 1)}\n"

    assert load(tmp_path, nested(MAX_DEPTH)).hosts == {}
    assert "limit of 64 levels" in problems(tmp_path, nested(MAX_DEPTH + 1))[0]


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 2**20)
    assert problems(tmp_path, START + "#" * 2**20) == [
        "fleet.yaml: is larger than the limit of 1 MiB"
    ]


def test_fifty_thousand_hosts_can_share_an_anchor(tmp_path):
    labels = ", ".join(f"example.net/label-{number}: value" for number in range(20))
    base = (
        f"x-base: &base\n  labels: {{{labels}}}\n  cpu: {CPUS}/rome.capabilities.xml\n"
        "  versions: {libvirt: 10.0.0, qemu: 8.2.2, kernel: 6.8.0-45, microcode: 0x830107a}\n"
    )
    hosts = "".join(f"  h{number}: {{<<: *base}}\n" for number in range(50_000))
    fleet = load(tmp_path, f"{HEAD}{base}hosts:\n{hosts}")
    assert len(fleet.cpus) == 50_000
    assert len(fleet.hosts["h49999"].labels) == 20


@pytest.mark.parametrize(
    "content", [START + f"x-a: [{'a,' * 200}]\n", '{"x-a": "\\ud83d\\ude00", ' + '"a": 1,' * 200]
)
def test_a_file_of_too_many_short_values_is_refused(content, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 100)
    assert "more than the limit of 100 keys and values" in problems(tmp_path, content)[0]
