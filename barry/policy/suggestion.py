"""The narrowest readable bound under which some recorded calls would all be allowed."""

import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from barry.policy import tools
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.disk import Disk
from barry.policy.guards import Effects
from barry.policy.hosts import parse_host, parse_rule
from barry.policy.patterns import places_of, quoted
from barry.policy.shell import CommandRun
from barry.protocol.policy import Bound, Call, Field, NetworkUse, Policy, Rule

_USUAL_PORTS = (None, 22, 80, 443)
_MOST_FOLDERS = 6
_FOR_ANY_PROGRAM = ("${workspace}", "${git}", "${tmp}", "${caches}")
_LEFT_OUT: dict[Field, str] = {
    "shell.allow": "a command ran a program that can't be known from its text",
    "files.writable": "a call wrote to a place that can't be known from its text",
    "network.allow": "a call reached a host that can't be known from its text",
    "deniedTools": "the work used tools of every kind",
}


class Work(NamedTuple):
    policy: Policy
    calls: Sequence[Call]
    has_every_host: bool
    """Whether the proxy judged each connection, so that `calls` has the hosts that scripts reached too."""
    git_hosts: Sequence[NetworkUse]
    checkout: str
    """The workspace, or the folder that its worktree was made from."""


class Suggestion(NamedTuple):
    rules: dict[Field, list[str]]
    notes: list[str]


def suggest_bound(work: Work) -> Suggestion:
    """Each list is tried on the calls, and left out if it would deny one."""
    unbounded = replace(work.policy, bounds=(), harness_rules=(), sandboxed=True, watched=True)
    compiled, effects = CompiledPolicy(unbounded), list[Effects]()
    calls = [call for call in work.calls if decide_with_full_budget(compiled, call, effects.append).verdict == "allow"]
    runs = [run for it in effects if not it.program for script in it.scripts for run in script.runs]
    runs_programs = any(not (run.read_only or run.harmless) and run.parsed for run in runs)
    candidates: dict[Field, Iterable[str] | None] = {
        "shell.allow": filter(None, map(_rule_for, runs)),
        "files.writable": _writable(effects, work, runs_programs=runs_programs),
        "network.allow": _hosts(effects, work, runs_programs=runs_programs),
        "deniedTools": _unused_tools(effects, unbounded),
    }
    suggestion = Suggestion({}, [])
    for field, candidate in candidates.items():
        texts = sorted(set(candidate or ()))
        if candidate is not None and _allows(unbounded, field, texts, calls):
            suggestion.rules[field] = texts
        else:
            suggestion.notes.append(f"`{field}` is left out, since {_LEFT_OUT[field]}.")
    if runs_programs and not work.has_every_host:
        suggestion.notes.append("The hosts that programs reached by themselves aren't known. A rehearsal finds them.")
    return suggestion


def _allows(policy: Policy, field: Field, texts: Collection[str], calls: Iterable[Call]) -> bool:
    with suppress(ValueError):
        compiled = CompiledPolicy(replace(policy, bounds=(Bound("tried", rules={field: tuple(map(Rule, texts))}),)))
        return all(decide_with_full_budget(compiled, call).verdict == "allow" for call in calls)
    return False


def _rule_for(run: CommandRun) -> str | None:
    """A program and its subcommands, with any arguments."""
    if not run.parsed or run.harmless or run.part_of_wrapper:
        return None
    program = run.parsed.argv[0]
    return shlex.join([os.path.basename(program) if run.parsed.is_system_program else program, *run.parsed.subcommands])


def _writable(effects: Iterable[Effects], work: Work, *, runs_programs: bool) -> set[str]:
    """What a program writes isn't recorded, so any program gets the places that programs usually need."""
    paths = {it.paths[-1] for each in effects for it in each.files if it.use.access == "write" and it.paths}
    folders = {_folder_for(path, work.policy, work.checkout) for path in paths if path.startswith("/")}
    inner = {folder for folder in folders if folder.startswith("${workspace}/")}
    if runs_programs or len(inner) > _MOST_FOLDERS or "${workspace}" in folders:
        return (folders - inner) | set(_FOR_ANY_PROGRAM if runs_programs else ["${workspace}"])
    return folders


def _folder_for(path: str, policy: Policy, checkout: str) -> str:
    if path.startswith(f"{policy.workspace}/"):
        top, slash, _ = path.removeprefix(f"{policy.workspace}/").partition("/")
        # A sandbox can open only a folder that exists, and a run's worktree has those of its checkout.
        is_there = Disk().is_folder(f"{checkout}/{top}")
        return f"${{workspace}}/{quoted(top)}" if slash and is_there else "${workspace}"
    folder, places = os.path.dirname(path), places_of(policy)
    for name in ("workspace", "git", "caches"):
        if any(f"{path}/".startswith(f"{place}/") for place in places.get(name, ())):
            return f"${{{name}}}"
    if folder.startswith(f"{policy.user_home}/"):
        return "~" + quoted(folder.removeprefix(policy.user_home))
    if folder == policy.user_home:
        return f"~/{quoted(os.path.basename(path))}"
    return "${tmp}" if any(f"{folder}/".startswith(f"{it}/") for it in places.get("tmp", ())) else quoted(folder)


def _hosts(effects: Iterable[Effects], work: Work, *, runs_programs: bool) -> set[str] | None:
    """None if a program, such as `npm ci`, reached a host that nothing names."""
    uses = [use for it in effects for use in it.network]
    uses += [use for it in effects if it.program for script in it.scripts for use in script.network]
    unnamed = [use for use in uses if use.host is None]
    if not work.has_every_host and any(not use.spelled.startswith("git ") for use in unnamed):
        return None
    may_hide_git = runs_programs and not work.has_every_host  # a script's fetch or push isn't recorded
    uses += work.git_hosts if may_hide_git or any(use.spelled.startswith("git ") for use in unnamed) else ()
    return set(filter(None, map(_host_rule, uses)))


def _host_rule(use: NetworkUse) -> str | None:
    if not (host := parse_host(use.host or "")):
        return None
    is_local = any(address.is_loopback for address in host.addresses)
    name = "localhost" if is_local else host.name or str(host.addresses[0])
    rule = f"[{name}]" if ":" in name else name
    with suppress(ValueError):
        parse_rule(rule := rule if use.port in _USUAL_PORTS and not (is_local and use.port) else f"{rule}:{use.port}")
        return rule
    return None


def _unused_tools(effects: Iterable[Effects], policy: Policy) -> set[str]:
    used = [it.tool for it in effects if it.tool]
    kinds = {kind for tool in used for kind in tool.kinds}
    # Reading stays, and an agent that changes files chooses freely between the two tools for that.
    groups = ((tools.SHELL,), (tools.WRITE, tools.EDIT), (tools.FETCH,), (tools.SEARCH,))
    unused = {it.name for group in groups if not any(it.name in kinds for it in group) for it in group}
    bags = {grant.namespace for grant in policy.grants} - {tool.namespace for tool in used} - {"bash", "files"}
    return unused | {f"{bag}:*" for bag in bags if any(it.namespace == bag and it.has_tools for it in policy.bags)}
