"""What `bag update` says of two versions of a bag."""

import pytest

from barry.bags.differences import differences
from barry.catalog.library import Library
from barry.catalog.outlines import outline_bag
from barry.catalog.policies import default_selection
from barry.catalog.registry import Registry
from barry.home import Home
from barry.protocol.resolver import Outline, OutlineBag
from tests.support.world import write


def bound(rules):
    return f"bounds: {{b: {{description: d, bound: {rules}}}}}"


def hooks(*tools):
    return "hooks:\n" + "".join(f"- {{event: before-tool, run: sh check.sh, tools: [{it}]}}\n" for it in tools)


def server(tools):
    return f"mcp: {{s: {{command: x, tools: {tools}}}}}"


def outline(folder, manifest, script="exit 1"):
    write(folder / "bag.yaml", f"name: team\n{manifest}")
    write(folder / "check.sh", script)
    library = Library(Home(folder / "home"), Registry())
    found, _ = outline_bag(library, OutlineBag("team", str(folder), default_selection(library.base)))
    return found


DENY = bound("{shell: {deny: [rm]}}")
CASES = {
    "a new denial": (DENY, bound("{shell: {deny: [rm, dd]}}"), [("added", "rule", False)]),
    "a denial dropped": (bound("{shell: {deny: [rm, dd]}}"), DENY, [("removed", "rule", True)]),
    "a longer allow-list": (
        bound("{shell: {allow: [ls]}}"),
        bound("{shell: {allow: [ls, rm]}}"),
        [("added", "rule", True)],
    ),
    "a new allow-list": (DENY, bound("{shell: {deny: [rm], allow: [ls]}}"), [("added", "allow-list", False)]),
    "a new exception": (DENY, bound("{shell: {deny: [rm], except: [rm x]}}"), [("added", "rule", True)]),
    "git's settings opened": (
        bound("{files: {denyWrite: [.git]}}"),
        bound("{files: {denyWrite: [.git], exceptGitSettings: true}}"),
        [("added", "rule", True)],
    ),
    "no longer enforced": (f"{DENY}\nenforce: [b]", DENY, [("removed", "enforced bound", True)]),
    "one of two like hooks dropped": (hooks("Bash", "Read"), hooks("Read"), [("removed", "hook", True)]),
    "an argument hidden from the guards": (server("{}"), server("{cat: {reads: []}}"), [("added", "tool entry", True)]),
    "a new secret": ("", "secrets: [KEY]", [("added", "secret", False)]),
    "nothing": (DENY, DENY, []),
}


@pytest.mark.parametrize(("old", "new", "expected"), CASES.values(), ids=list(CASES))
def test_a_change_is_marked_if_it_may_loosen(tmp_path, old, new, expected):
    found = differences(outline(tmp_path / "old", old), outline(tmp_path / "new", new))
    assert [(it.change, it.kind, it.loosens) for it in found] == expected


def test_an_edit_to_a_hooks_script_shows(tmp_path):
    [found] = differences(outline(tmp_path / "old", hooks("Bash")), outline(tmp_path / "new", hooks("Bash"), "exit 0"))
    assert (found.change, found.kind, found.loosens) == ("changed", "hook", True)


@pytest.mark.parametrize(("old", "new", "loosens"), [("write", "read", True), ("read", "write", False)])
def test_a_tool_that_becomes_read_only_gets_past_readonly(old, new, loosens):
    [found] = differences(*(Outline({"tool": {"t": access}}, {}, []) for access in (old, new)))
    assert found.loosens == loosens
