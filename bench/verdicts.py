"""Each guard's whole verdict in one process, with links resolved and no answer remembered."""

import fnmatch
import json
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

import cedarpy
from msgspec.structs import replace

from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide
from barry.policy.disk import Disk
from barry.protocol.policy import SELF_BOUND, Bound, Call, Field, Policy, Rule, Tool
from barry.protocol.resolver import Probe, Selection
from bench.measure import Case, Contender, Row, Target, duel, expect, race, timed
from bench.rig import COMMANDS, NAMES, Rig, peer, program

_SHAPES = (  # Barry's pattern, Cedar's, and a path in the workspace that both deny
    ("*.secret{n}", "*.secret{n}", "src/key.secret{n}"),
    ("**/vault{n}/**", "*/vault{n}/*", "src/vault{n}/notes.txt"),
    ("token{n}.json", "*/token{n}.json", "web/token{n}.json"),
    ("private{n}/**", "{workspace}/private{n}/*", "private{n}/plan.md"),
    (".env{n}.*", "*/.env{n}.*", ".env{n}.local"),
)


def rows(rig: Rig) -> Iterator[Row]:
    selection = Selection(identity="bench", workspace=str(rig.workspace), user_home=str(rig.user))
    policy = resolve_selection(Library(rig.home), selection).policy
    yield from _files(rig, policy)
    shell = _guard("Shell verdict, 500 commands", policy, COMMANDS, lambda it: call_from_probe(Probe(shell=it)))
    yield duel(shell, _check_command(rig), Target("times better", 25), rounds=5)
    yield from _names(policy)


def _guard(name: str, policy: Policy, cases: Sequence[Case], call_of: Callable[[str], Call]) -> Contender:
    compiled, calls = CompiledPolicy(policy), [(call_of(subject), verdict) for subject, verdict in cases]
    return timed(name, lambda call: decide(compiled, call, Disk(1500)).verdict, calls)


def _with_only(policy: Policy, field: Field, rules: Sequence[str]) -> Policy:
    """And Barry's own bound, which no policy is without."""
    own = (bound for bound in policy.bounds if bound.name == SELF_BOUND)
    return replace(policy, bounds=(*own, Bound("bench", rules={field: tuple(map(Rule, rules))})))


def _files(rig: Rig, policy: Policy) -> Iterator[Row]:
    """A tenth of the paths are denied, by the first ten rules. The rest are files that exist."""

    def spelled(column: int, count: int) -> list[str]:
        return [_SHAPES[n % len(_SHAPES)][column].format(n=n, workspace=rig.workspace) for n in range(count)]

    allowed = [f"src/part{n % 9}/{NAMES[n % len(NAMES)]}{n}.py" for n in range(90)]
    named = [*((path, "deny") for path in spelled(2, 10)), *((path, "allow") for path in allowed)]
    cases = [(str(rig.write(rig.workspace / path)), verdict) for path, verdict in named]

    def barry(count: int) -> Contender:
        only = _with_only(policy, "files.deny", spelled(0, count))
        return _guard(f"File verdict, {count:,} rules", only, cases, lambda it: call_from_probe(Probe(read=it)))

    forbids = (f'forbid(principal, action, resource) when {{context.path like "{it}"}};' for it in spelled(1, 100))
    rules = cedarpy.PolicySet.from_str("\n".join(["permit(principal, action, resource);", *forbids]))
    about = {"principal": 'Agent::"a"', "action": 'Action::"read"', "resource": 'File::"f"'}
    cedar = timed(
        "cedarpy, 100 rules",
        lambda path: cedarpy.is_authorized(about | {"context": {"path": path}}, rules, []),
        cases,
        lambda result: "allow" if result.allowed else "deny",
    )
    few, usual, many, theirs = race(barry(10), barry(100), barry(10_000), cedar, rounds=50)
    yield Row(usual, theirs, Target("times better", 5))
    yield Row(many, few._replace(name="10 rules"), Target("times as much", 1.5))


def _check_command(rig: Rig) -> Contender:
    """Node times its own calls, so no pipe is in them."""
    name, listed = "cc-safety-net's `checkCommand`", json.dumps([command for command, _ in COMMANDS])
    module = peer("node_modules/cc-safety-net/dist/api.js")
    node = rig.start(*program("check_command.mjs", module, rig.write(rig.root / "commands", listed)))

    def turn() -> list[float]:
        results = json.loads(rig.reply_of(node, b"go"))
        for (command, right), (verdict, _) in zip(COMMANDS, results, strict=True):
            expect(name, command, verdict, right)
        return [seconds for _, seconds in results]

    return Contender(name, turn)


def _names(policy: Policy) -> Iterator[Row]:
    """These two guards have no peer, so each runs beside the obvious way to write it."""

    def cases(denied: str, allowed: str) -> list[Case]:
        return [(denied.format(n), "deny") if n % 10 == 0 else (allowed.format(n), "allow") for n in range(100)]

    def by_fnmatch(name: str | None, rules: list[str]) -> str:
        return "deny" if any(fnmatch.fnmatchcase(name or "", rule) for rule in rules) else "allow"

    names, tools = [f"drop{n}_*" for n in range(100)], cases("drop{}_table", "list{}_rows")
    ours = _guard(
        "Tool filter, 100 rules", _with_only(policy, "deniedTools", names), tools, lambda it: Call(tool=Tool(it))
    )
    yield duel(ours, timed("`fnmatch` on each", lambda it: by_fnmatch(it, names), tools), rounds=30)
    hosts = [f"*.site{n}.example" for n in range(100)]
    urls = cases("https://api.site{}.example/v1", "https://docs.other{}.example/a")
    fenced = _with_only(policy, "network.deny", hosts)
    ours = _guard("Host verdict, 100 rules", fenced, urls, lambda it: call_from_probe(Probe(url=it)))
    plain = timed("`fnmatch` on each", lambda it: by_fnmatch(urlsplit(it).hostname, hosts), urls)
    yield duel(ours, plain, rounds=30)
