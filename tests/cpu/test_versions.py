import pytest

from novapool.base.versions import is_older, parse_version


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("6.8.0-45-generic", (6, 8, 0)),
        ("1:9.0.0-4+deb12u2", (9, 0, 0)),
        ("v8.2", (8, 2)),
        ("8002002", (8, 2, 2)),
        ("latest", ()),
        (None, ()),
    ],
)
def test_a_version_is_its_leading_numbers(text, numbers):
    assert parse_version(text) == numbers


def test_only_a_proven_difference_is_older():
    assert is_older((8, 2, 1), (8, 2, 2))
    assert not is_older((8, 2), (8, 2, 2))
    assert not is_older((), (8,))
