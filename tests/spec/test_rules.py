"""`rules.txt` ties each rule and command that Barry is specified to have to a test that shows it."""

import re
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]


def test_each_rule_names_a_test_that_exists():
    lines = Path(__file__).with_name("rules.txt").read_text().splitlines()
    rows = [line.rpartition(" -> ") for line in lines if line and not line.startswith("#")]
    sources = "".join(path.read_text() for path in TESTS.rglob("test_*.py"))
    names = set(re.findall(r"(?m)^(?:async )?def test_(\w+)", sources))
    assert rows
    assert [(rule, tests) for rule, _, tests in rows if not (rule and names.issuperset(tests.split()))] == []
