"""Barry reads a git configuration as git does, and tells the inert settings from the rest."""

import random
import subprocess

import pytest

from barry.policy.git_settings import Setting, is_inert_config, parse_config, protected_changes

INERT = """
    user.name=A B
    Branch.Fix.v1.Merge=refs/pull/1/head
    branch.fix.pushRemote=git@example.com:a/b.git
    remote.o.url=https://me@example.com/a-b/-c.git
    remote.o.url=ssh://git@[::1]:22/a
    remote.o.url=../a.git
    remote.o.push=HEAD:refs/for/main
    submodule.libs/a.update=rebase
    alias.lg=log --graph --oneline --format='%h %s'
    alias.up=pull --rebase
    color.diff.meta=blue
"""
PROTECTED = """
    core.hooksPath=x
    core.fsmonitor=x
    core.sshCommand=x
    core.pager=x
    core.editor=x
    core.worktree=/x
    core.bare=true
    pager.log=x
    alias.x=!x
    alias.x=-c core.pager=x log
    alias.x=rebase -x x
    alias.x=log --output=x
    alias.x.command=!x
    filter.a.clean=x
    diff.a.textconv=x
    diff.external=x
    merge.a.driver=x
    credential.helper=x
    gpg.program=x
    include.path=x
    includeIf.onbranch:a.path=x
    url.a.insteadOf=b
    protocol.ext.allow=always
    remote.o.url=ext::x
    remote.o.pushurl=helper://x
    remote.o.url=ssh://-oProxyCommand=x/a
    branch.a.remote=ext::x
    branch.a.mergeOptions=-s x
    remote.o.uploadpack=x
    remote.o.receivepack=x
    remote.o.vcs=x
    remote.o.push=+HEAD
    remote.o.mirror=true
    submodule.a.update=!x
    unheard.of=x
"""


def settings(lines):
    return [Setting.named(*line.strip().split("=", 1)) for line in lines.strip().splitlines()]


def test_the_table():
    assert [it for it in settings(INERT) if not it.is_inert] == []
    assert [it for it in settings(PROTECTED) if it.is_inert] == []


def test_whatever_barry_can_parse_git_reads_the_same_way():
    pieces = ["[core]", '[a "B.\\"c"]', "[A.b]", "k", "k=", "Key = v", *'"" \\ \\n # ; ] é'.split(), '"', " ", "\r"]
    pieces += ["\n"] * 4 + ["\\\n", "\r\n"]
    chance, compared = random.Random(0), 0
    while compared < 300:
        content = ("[s]k=" + "".join(chance.choices(pieces, k=10))).encode()
        try:
            ours = parse_config(content)
        except ValueError:
            continue
        listed = subprocess.run(["git", "config", "-zl", "-f", "-"], input=content, capture_output=True, check=True)
        theirs = [Setting.named(*entry.split("\n", 1)) for entry in listed.stdout.decode().split("\0")[:-1]]
        # Older versions of git turn each blank inside a value into a space.
        spaced = [[it._replace(value=it.value.replace("\r", " ")) for it in each] for each in (ours, theirs)]
        assert spaced[0] == spaced[1], content
        compared += 1


@pytest.mark.parametrize(
    ("content", "path", "expected"),
    [
        (b"[core]\n\tbare = false\n\tworktree = ../../../sub\n", "", True),
        (b"[core]\nworktree = ../../../../libs/a\n", "/w/.git/modules/libs/a/config", True),
        (b"[core]\nworktree = ../../../../home\n", "/w/.git/modules/a/config", False),
        (b"[core]\nworktree = ../../../.git/hooks\n", "", False),
        (b"[core]\nworktree = ../../../a\n", "/w/.git/config.worktree", False),
        (b"[user] name = a\n[core] hooksPath = x", "", False),
        (b"[user]\nname = a # \\\n[core]\npager = x", "", False),
        (b'[user]\nname = "a', "", False),
        (b"[user]\nname = a\0", "", False),
    ],
)
def test_a_whole_file(content, path, expected):
    assert is_inert_config(content, path) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("core.pager=a", "core.pager=a \n user.name=b", []),
        ("core.hooksPath=a", "user.name=b", ["core.hookspath"]),
        ("core.pager=a \n core.pager=b", "core.pager=b \n core.pager=a", ["core.pager"]),
        ("remote.a.url=x \n remote.a.proxy=p", "", []),
        ("remote.a.url=x \n remote.a.proxy=p", "remote.b.url=x \n remote.b.proxy=p", []),
        ("remote.a.url=x \n remote.a.proxy=p", "remote.a.url=x", ["remote.a.proxy"]),
        ("remote.a.proxy=p", "remote.b.proxy=q", ["remote.b.proxy"]),
        ("", "core.worktree=../../../a", ["core.worktree"]),
    ],
)
def test_a_change(before, after, expected):
    assert protected_changes(settings(before), settings(after)) == expected
