"""No input crashes the classifier, and none gets more work than its budget."""

import contextlib
import random

import pytest

from barry.policy.disk import Disk, OverBudget
from barry.policy.shell import analyse
from barry.policy.shell.table import programs

MIB = 1 << 20
FRAGMENTS = [
    *"'\"`\\$(){}[]<>|&;#*?!~=\n\t ,/:@%+-\0é²\ud800",
    *r"$( ${ $(( )) $' << <<- <<< EOF && ;; .. 1 x x= $x $1 $@ \x fi done esac".split(),
    *"[[ , ]],if ,then ,for x in ,do ,case , in ,while ,f() ,time ".split(","),
    *"eval ,sh -c ,cd ,sed ,awk ,find ,-exec ,export ,cat ".split(","),
]
WORDS = ["", *r"""- -- x . / $X "$X" a=b a:b @ {} + \; http://[ ² \(""".split()]


@pytest.fixture
def read(tmp_path):
    return lambda command, steps=2_000_000: analyse(command, cwd=str(tmp_path), home="/none", disk=Disk(steps))


def test_a_command_may_be_one_mebibyte_long(read):
    assert read("echo " + "x" * (MIB - 5)).too_large is None
    assert "1 MiB" in read("echo " + "x" * (MIB - 4), steps=0).too_large
    assert "1 MiB" in read("echo " + "é" * (MIB // 2), steps=0).too_large


@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ('echo "$(', ')"'),
        ("if true; then ", "; fi"),
        ("while true; do ", "; done"),
        ("echo ${x:-", "}"),
        ("eval ", ""),
        ("sudo ", ""),
    ],
)
def test_a_command_may_have_32_nested_levels(read, opener, closer):
    assert read(opener * 32 + "ls" + closer * 32).too_large is None
    assert "32 nested levels" in read(opener * 33 + "ls" + closer * 33).too_large
    assert "32 nested levels" in read(opener * 2000 + "ls" + closer * 2000).too_large


@pytest.mark.parametrize("separator", [" && ", " || ", " | ", "; ", "\n"])
def test_a_long_list_is_not_deep(read, separator):
    assert len(read(separator.join(["ls"] * 5000)).runs) == 5000


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "{a,b}" * 40,
        "x=ab; " + "x=$x$x; " * 60,
        "x=(a b); " + 'x=("${x[@]}" "${x[@]}"); ' * 60,
        "for a in {a..z}; do " * 10 + "ls" + "; done" * 10,
        "f0() { :; }; " + "".join(f"f{n + 1}() {{ f{n}; f{n}; f{n}; }}; " for n in range(25)) + "f25",
        "x='eval $x'; eval $x",
    ],
    ids=["braces", "doubled text", "doubled array", "loops", "functions", "eval"],
)
def test_an_explosion_is_cut_short(read, command):
    with contextlib.suppress(OverBudget):
        assert read(command, steps=50_000).too_large


@pytest.mark.parametrize("command", [":(){ :|:& };:", "for i in {1..1000000}; do echo $i; done"])
def test_recursion_and_long_counts_are_cheap(read, command):
    assert read(command, steps=1_500).too_large is None


def test_what_precedes_a_syntax_error_is_still_reported(read):
    script = read("cat /a\n(")
    assert script.unparsed
    assert [use.path for use in script.files] == ["/a"]


@pytest.mark.parametrize("seed", range(4))
def test_no_text_raises(read, seed):
    generator = random.Random(seed)
    for _ in range(2500):
        read("".join(generator.choices(FRAGMENTS, k=generator.randint(1, 12))))


@pytest.mark.parametrize("seed", range(2))
def test_no_arguments_raise(read, seed):
    generator = random.Random(seed)
    pending = list(programs().items())
    for spelled, entry in pending:
        pending += [(f"{spelled} {name}", inner) for name, inner in entry.subcommands.items()]
        for _ in range(4):
            options = generator.sample(sorted(entry.options), min(len(entry.options), 6))
            script = read(" ".join([spelled, *generator.choices(WORDS + options, k=generator.randint(0, 6))]))
            assert all(use.path.startswith("/") and "\0" not in use.path for use in script.files)
