import pytest

from novapool.base.words import name_some


@pytest.mark.parametrize(
    ("names", "text"), [("ab", "a, b"), ("abc", "a, b, c"), ("abcd", "a, b and 2 more")]
)
def test_a_list_is_cut_only_where_that_saves_two_names(names, text):
    assert name_some(names, 2) == text
