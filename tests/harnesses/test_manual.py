"""The tables in docs/harnesses.md say what the code does."""

from typing import get_args

from barry.harnesses.registry import adapter_for
from barry.launch.coverage import coverage_of
from barry.manifests.harnesses import ALIASES, BUILT_IN
from barry.protocol.policy import Bound
from barry.protocol.resolver import Mode
from tests.support.manual import text_of

ADAPTERS = {id: adapter_for(id) for id in BUILT_IN}
BOUND = Bound(name="any", description="", rules={"deniedTools": (), "files.deny": ()})


def rows_under(heading):
    section = text_of("harnesses.md").partition(f"{heading}\n")[2].partition("\n#")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return rows[1:]


def quoted(names):
    return ", ".join(f"`{name}`" for name in names) or "none"


def points(id, mode):
    adapter, covered = ADAPTERS[id], coverage_of(BOUND, gated=mode != "guest", sandboxed=True)
    native = " ".join(it.native_tools or "" for it in covered.values())
    yes = "yes" if adapter.tested else "unverified"
    held = [yes if point in native else "no" for point in ("ceiling", "gate", "sandbox")]
    assert covered["deniedTools"].barry_tools == "tool filter"
    return [id, mode, yes, *held, "all" if mode == "guest" else quoted(adapter.stays_offered)]


def test_the_harnesses():
    assert rows_under("# Harnesses") == [
        [
            adapter.title,
            quoted([id, *(alias for alias, meant in ALIASES.items() if meant == id)]),
            f"`{adapter.program}`",
            adapter.tested or "**unverified**",
            "its own prompt" if adapter.asks else "`barry approve`",
        ]
        for id, adapter in ADAPTERS.items()
    ]


def test_each_point_in_each_mode():
    rows = rows_under("## What is enforced")
    documented = [[id, mode, *cells] for id, modes, *cells in rows for mode in modes.split(", ")]
    assert documented == [points(id, mode) for id in ADAPTERS for mode in sorted(get_args(Mode), reverse=True)]


def test_the_gaps():
    assert rows_under("## What the gate doesn't see") == [[it.title, "; ".join(it.gaps)] for it in ADAPTERS.values()]
