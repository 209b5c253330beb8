"""Inputs whose cost once grew with the square of their length. At this length each would outlast a test's time-out."""

import fnmatch
import random

import pytest

from barry.actors.sessions.records import plain_title
from barry.manifests.bounds import BoundRules
from barry.policy import globs
from barry.policy.decide import decide_with_full_budget
from barry.policy.hosts import parse_host, url_destination
from barry.protocol.policy import Call, FileUse

ACCENTS = "a" + "\u0301" * 400_000 + "\u0316" * 400_000  # in the wrong order, so normalising must sort them
BRACKETS = "[" * 100_000


def verdict(machine, **call):
    decision = decide_with_full_budget(machine.compiled(shipped=["no-secrets"]), Call(**call))
    return decision.bounds or decision.reason


def test_a_run_of_accents_hides_nothing(machine):
    assert verdict(machine, files=(FileUse(f"{ACCENTS}.pem", "read"),)) == ["no-secrets"]
    assert parse_host(ACCENTS) is None
    assert url_destination(f"https://{ACCENTS}@a.example").host == ""
    assert url_destination(f"https://a.example/{ACCENTS}").host == "a.example"
    assert plain_title(f"e\u0301/{ACCENTS}").startswith("é/")


@pytest.mark.parametrize("spelling", ["{}300.0.2.66", "192.0.2.{}102", "0x{}c0000242", "{}30000001102"])
def test_leading_zeros_do_not_turn_an_address_into_a_name(spelling):
    assert parse_host(spelling.format("0" * 200)) == parse_host("192.0.2.66")


@pytest.mark.parametrize(
    "command",
    ["grep -r x . --include='GLOB'", "grep -r x . --exclude='GLOB'", "find . -name 'GLOB' -exec cat {} +"],
)
def test_a_filter_too_long_to_follow_leaves_no_file_out(machine, command):
    assert verdict(machine, commands=(command.replace("GLOB", BRACKETS),)) == ["no-secrets"]


@pytest.mark.parametrize("command", ["env -S 'cat .env WORD'", "git -c alias.x='show .env WORD' x"])
def test_splitting_an_argument_counts_against_the_budget(machine, command):
    assert verdict(machine, commands=(command.replace("WORD", "a" * 1000),)) == ["no-secrets"]
    assert "too many files or words" in verdict(machine, commands=(command.replace("WORD", "a" * 900_000),))


@pytest.mark.parametrize("glob", [BRACKETS, "{" + "," * 300_000], ids=["brackets", "commas"])
def test_what_a_rule_never_closes_is_plain_text(glob):
    assert globs.name_regex(glob) == globs.literal_regex(glob)


def test_a_rule_of_unclosed_braces_is_read():
    assert BoundRules(denied_tools=["{" * 1_000_000]).lists() == {"deniedTools": ["{" * 1_000_000]}


def test_a_glob_fits_what_fnmatch_says_it_does():
    generator = random.Random(0)
    for _ in range(1000):
        glob = "".join(generator.choices("[[]!a*", k=generator.randint(1, 6)))
        for name in (glob, glob[1:], "a", "[", "]"):
            assert globs.matches_glob(name, glob) == fnmatch.fnmatchcase(name, glob), (name, glob)
