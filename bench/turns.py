"""Whole turns of the real Claude Code against a scripted model, under the default bounds and bare."""

import time
from collections.abc import Iterator, Sequence

from barry.harnesses.adapter import ToolUse
from barry.selftest.model import Model
from bench.measure import Contender, Row, Target, added, expect, race
from bench.rig import BARRY, BENCH, NAMES, Rig

_CLAUDE = BENCH.parent / ".tools/node_modules/.bin/claude"
# The kinds of step in `tests/day`. They leave the project as they found it, so that each round is alike.
_DAY = """
    git switch -qc feature
    python3 -m venv --without-pip .venv && .venv/bin/python -m compileall -q src
    echo '{"name": "app", "version": "1.0.0", "scripts": {"test": "node -p 42"}}' > package.json
    npm install --offline --no-audit --no-fund
    npm test
    printf 'check:\\n\\tpython3 -m unittest discover -s tests || true\\n' > Makefile && make check
    git add package.json Makefile && git commit -qm 'Add checks'
    echo more >> README.md && git stash -q && git stash pop -q
    git diff --stat && git restore README.md
    git log --oneline | head
    git switch -q - && git branch -D feature
    rm -rf .venv node_modules package-lock.json
""".strip().splitlines()


def rows(rig: Rig) -> Iterator[Row]:
    if not _CLAUDE.exists():
        raise SystemExit(f"{_CLAUDE} is missing. `make tools` installs it.")
    rig.environment["PATH"] = f"{_CLAUDE.parent}:/usr/bin:/bin:{rig.environment['PATH']}"
    rig.commit(rig.workspace)
    with Model() as model:
        one = [_shell("git status --short")]
        ours, bare = race(*_contenders(rig, model, "One Claude Code turn", one), rounds=15, unit="ms")
        yield Row(ours, bare, Target("times as much", 1.7))
        yield Row(added("What Barry adds to it", ours, bare), target=Target("p50", 250))
        for name, steps in {
            "A turn of 50 tool calls": _fifty_calls(rig),
            "A day's steps": [*map(_shell, _DAY)],
        }.items():
            ours, bare = race(*_contenders(rig, model, name, steps), rounds=4, unit="ms")
            yield Row(ours, bare, Target("times as much", 1.15))
        ours, bare = race(*_contenders(rig, model, "cold", one, is_cold=True), rounds=5, unit="ms")
        yield Row(added("What it adds to one turn with no daemon running", ours, bare), target=Target("p50", 1000))


def _shell(command: str) -> ToolUse:
    return ToolUse("Bash", {"command": command.strip()})


def _fifty_calls(rig: Rig) -> list[ToolUse]:
    def about(name: str) -> Iterator[ToolUse]:
        path = str(rig.workspace / f"src/{name}.py")
        yield from map(_shell, (f"ls src | grep {name}", "git status --short", f"grep -rn {name} src || true"))
        yield from (ToolUse("Read", {"file_path": it}) for it in (path, str(rig.workspace / f"tests/{name}.py")))
        yield ToolUse("Write", {"file_path": path, "content": "value = 1\n"})
        yield ToolUse("Edit", {"file_path": path, "old_string": "1", "new_string": "2"})
        yield from map(_shell, (f"python3 src/{name}.py", "git diff --stat", f": > src/{name}.py"))

    return [use for name in NAMES for use in about(name)]


def _contenders(
    rig: Rig, model: Model, name: str, steps: Sequence[ToolUse], *, is_cold: bool = False
) -> tuple[Contender, Contender]:
    variables = {"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    variables["ANTHROPIC_API_KEY"] = "none"

    def turn(*command: str) -> list[float]:
        model.script, model.turns, model.received = [*steps], [], ""
        if is_cold:
            rig.run(BARRY, "down")
        began = time.perf_counter()
        answer = rig.run(*command, cwd=None, input=b"", **variables)
        seconds = time.perf_counter() - began
        failures = [result.text for result in model.results if result.failed]
        expect(name, command, (answer, len(model.results), failures), (b"Done.\n", len(steps), []))
        return [seconds]

    return (
        Contender(name, lambda: turn(BARRY, "--endpoint", model.url, "--prompt", "Go.", "--no-ui")),
        Contender("bare", lambda: turn("claude", "-p", "Go.", "--allowedTools=Bash,Read,Write,Edit")),
    )
