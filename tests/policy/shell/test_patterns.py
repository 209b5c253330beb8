"""The shell guard must read a command the same way on every Python that Barry supports."""

import re

from tests.support.world import PROJECT


def test_no_group_has_a_possessive_quantifier():
    """Before Python 3.11.5 one ends in the wrong place, and a denial can be missed. `(?>(?:…)*)` is sound."""
    sources = [path for package in ("actors", "bags", "barry") for path in (PROJECT / package).rglob("*.py")]
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]*\})\+")
    assert sources
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
