"""Call-time guard latency: each guard in process, and then through the real daemon with the audit on.

Run it with `make bench`.
"""

import fnmatch
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import trio
import yaml
from wcmatch import glob

from barry.client import Client
from barry.home import SESSION_TOKEN, Home, socket_address
from barry.lifecycle import connect_or_start, stop_daemon
from barry.policy.calls import plain_call
from barry.policy.decide import Compiled, decide
from barry.policy.disk import Disk
from barry.sessions.keeper import Keeper
from bench.measure import Contender, compare, heading
from protocol.policy import Bound, Call, Field, Policy, Rule, Tool
from protocol.resolver import CheckCalls, Probe, Selection
from protocol.sessions import Launch

BOUNDS = ("no-secrets", "safe-git", "workspace-only")
FILES = ("README.md", ".env", ".git/HEAD", "src/app.py", "src/util.py", "data.csv", "package.json")
COMMANDS = [
    (command, verdict)
    for verdict, commands in yaml.safe_load(Path(__file__).with_name("commands.yaml").read_text()).items()
    for command in commands
]
ECHO = "import socket; s = socket.socket(fileno=0)\nwhile data := s.recv(65536): s.sendall(data)"


def judge(policy: Policy, call_of: Callable[[str], Call]) -> Callable[[str], str]:
    compiled = Compiled(policy)
    return lambda subject: decide(compiled, call_of(subject), Disk(1500)).verdict


def in_process(policy: Policy) -> None:
    def with_only(field: Field, rules: list[str]) -> Policy:
        return msgspec.structs.replace(policy, bounds=(Bound("bench", rules={field: tuple(map(Rule, rules))}),))

    def verdict(matches: Callable[[str], object]) -> Callable[[str], str]:
        return lambda subject: "deny" if matches(subject) else "allow"

    def cases(denied: str, allowed: str) -> list[tuple[str, str]]:
        return [(denied.format(n), "deny") if n % 10 == 0 else (allowed.format(n), "allow") for n in range(100)]

    names = [f"drop{n}_*" for n in range(100)]
    compare(
        Contender("Tool filter, 100 rules", judge(with_only("deniedTools", names), lambda it: Call(tool=Tool(it)))),
        Contender("`fnmatch` on each rule", verdict(lambda it: any(fnmatch.fnmatchcase(it, rule) for rule in names))),
        cases("drop{}_table", "list{}_rows"),
        rounds=30,
    )
    patterns = [f"**/*.secret{n}" for n in range(100)]
    matcher = glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB)
    compare(
        Contender(
            "File guard, 100 rules", judge(with_only("files.deny", patterns), lambda it: plain_call(Probe(read=it)))
        ),
        Contender("`realpath` and wcmatch", verdict(lambda it: matcher.match(os.path.realpath(it)[1:]))),
        cases(policy.workspace + "/src/key.secret{}", policy.workspace + "/src/module{}.py"),
        rounds=30,
    )
    hosts = [f"*.site{n}.example" for n in range(100)]
    compare(
        Contender(
            "Network guard, 100 rules", judge(with_only("network.deny", hosts), lambda it: plain_call(Probe(url=it)))
        ),
        Contender("`urlsplit` and `fnmatch`", verdict(lambda it: _host_matches(urlsplit(it).hostname or "", hosts))),
        cases("https://api.site{}.example/v1", "https://docs.other{}.example/a?b=c"),
        rounds=30,
    )
    compare(
        Contender("Shell guard, four shipped bounds", judge(policy, lambda it: plain_call(Probe(shell=it)))),
        Contender("`shlex.split` alone", shlex.split, checked=False),
        COMMANDS,
        rounds=100,
    )


def _host_matches(host: str, rules: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(host, rule) for rule in rules)


def hook_payload(command: str) -> bytes:
    return json.dumps(
        {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
    ).encode()


def hook_verdict(answer: bytes) -> Any:
    return json.loads(answer)["hookSpecificOutput"]["permissionDecision"]


@contextmanager
def echo_floor() -> Iterator[Contender]:
    ours, theirs = socket.socketpair()
    with theirs, subprocess.Popen([sys.executable, "-c", ECHO], stdin=theirs.fileno()), ours:
        yield Contender("a blocking echo", lambda it: (ours.send(hook_payload(it)), ours.recv(65536)), checked=False)


def through_the_gate(home: Home, keeper: Keeper) -> None:
    with (
        socket.socket(socket.AF_UNIX) as gate,
        socket_address(home.session_socket(keeper.id, "gate")) as address,
        echo_floor() as floor,
    ):
        gate.connect(address)
        gate.recv(64)
        gate.sendall(f"{keeper.environment[SESSION_TOKEN]}\n".encode())

        def ask(command: str) -> Any:
            gate.sendall(hook_payload(command) + b"\n")
            return hook_verdict(gate.recv(65536).removeprefix(b"answer "))

        compare(Contender("Shell verdict through the gate's socket", ask), floor, COMMANDS, rounds=50)

    def spawn(program: list[str], command: str) -> bytes:
        return subprocess.run(program, input=hook_payload(command), env=keeper.environment, capture_output=True).stdout

    compare(
        Contender("The same, as a spawned hook", lambda it: hook_verdict(spawn(keeper.gate_command, it))),
        Contender("`python -IS -c pass`", lambda it: spawn([sys.executable, "-IS", "-c", "pass"], it), checked=False),
        COMMANDS,
        rounds=4,
    )


def through_the_bus(client: Client, selection: Selection) -> None:
    def ask(command: str) -> str:
        return trio.from_thread.run(client.call, CheckCalls(selection, [Probe(shell=command)]))[0].verdict

    with echo_floor() as floor:
        compare(Contender("`policy check` on the bus, resolving afresh", ask), floor, COMMANDS, rounds=5)


async def main(scratch: Path) -> None:
    home, workspace = Home(scratch / "home"), scratch / "project"
    for name in FILES:
        await trio.Path(workspace, name).parent.mkdir(parents=True, exist_ok=True)
        await trio.Path(workspace, name).touch()
    selection = Selection(identity="base", workspace=str(workspace), user_home=str(scratch / "user"), bounds=BOUNDS)
    try:
        with await connect_or_start(home) as client:
            keeper = Keeper(home, print)
            async with keeper.keeping(client, selection, {}, Launch(harness="claude-code", mode="instrumented")):
                heading()
                in_process(keeper.resolved.policy)
                await trio.to_thread.run_sync(through_the_gate, home, keeper)
                await trio.to_thread.run_sync(through_the_bus, client, selection)
    finally:
        await stop_daemon(home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder:
        trio.run(main, Path(folder).resolve())
