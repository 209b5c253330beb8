"""Works out what one command does, from its entry in the table."""

import re
from collections.abc import Sequence

from barry.policy.shell import places
from barry.policy.shell.arguments import read_arguments
from barry.policy.shell.findings import ScriptBuilder
from barry.policy.shell.handlers import HANDLERS, git
from barry.policy.shell.invocation import Input, Invocation, NestedCommand, Setting
from barry.policy.shell.roles import PREPARING_ROLES, ROLES, Role, mention, with_assignments
from barry.policy.shell.scope import INHERITED, Scope
from barry.policy.shell.script import CommandRun
from barry.policy.shell.table import UNLISTED
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS
from barry.protocol.policy import NetworkUse

WORD_ROLES: dict[str, Role] = {
    **ROLES,
    "git-setting": ROLES["text"],
    "pathspec": git.pathspec,
    "object": git.object_,
    "revision": git.revision,
}

_PROXY_VARIABLE = re.compile(r"(?i:(?:https?|all|ftp)_proxy)|GH_HOST")
_COMMAND_VARIABLE = re.compile(r"\w*(?:PAGER|EDITOR)|VISUAL|GIT_(?:SSH_COMMAND|EXTERNAL_DIFF)|RSYNC_RSH")
_VERSION = re.compile(r"(?<=.)(?:@|==)[^/]{0,64}\Z")
_HTTPS_PORT = 443


def examine(
    argv: Sequence[str], text: str, scope: Scope, setting: Setting, findings: ScriptBuilder
) -> tuple[CommandRun, list[NestedCommand]]:
    """Record the command's files and connections. Returns its run, and the commands that it starts."""
    findings.disk.spend(4 + len(argv) + sum(map(len, argv)) // 16)
    if UNKNOWN in argv[0] and (
        UNKNOWN in argv[0].rpartition("/")[2] or (setting.computed and UNKNOWN_WORDS in argv[0])
    ):
        call = Invocation(read_arguments(["", *argv[1:]]), scope, setting, findings)
        _apply(call)
        return CommandRun(text, unknowable=True), []

    reading = read_arguments(argv)
    call = Invocation(reading, scope, setting, findings)
    marks, is_system_program = call.marks, reading.is_system_program
    if not is_system_program:
        call.touch(argv[0], "read")
    if _only_asks_for_help(call):
        marks.add("read-only")
    else:
        _apply(call)
        if not scope.exported <= INHERITED:
            _apply_environment(call)
        if call.destinations or "fetches" in marks or "sends" in marks:
            _record_connections(call, text)

    call.unknowable |= "unknowable" in marks
    tampered = scope.tampered or "unsafe" in marks
    only_wraps = "wrapper" in marks and bool(call.launches or "runs-code" in marks)
    is_known = is_system_program and not call.unknowable
    run = CommandRun(
        text,
        call.unknowable,
        is_known and not tampered and (only_wraps or _reads_only(call)) and "changes" not in marks,
        reading,
        tampered,
        is_known and (only_wraps or "harmless" in marks) and "changes" not in marks,
        setting.wrapper,
        setting.part_of_wrapper,
        findings.home,
    )
    return run, call.launches


def _only_asks_for_help(call: Invocation) -> bool:
    reading = call.reading
    if reading.argv[-1] not in ("--help", "--version") or reading.entry is UNLISTED:
        return False
    is_bare = len(reading.argv) == len(reading.subcommands) + 2
    return is_bare and (reading.argv[-1] == "--help" or not reading.subcommands)


def _reads_only(call: Invocation) -> bool:
    marks = call.marks
    if "unknown-option" in marks and not call.reading.entry.has_only_plain_options:
        return False
    if "dry-run" in marks:
        return True
    lists = "read-only-bare" in marks and not call.reading.operands and not call.reading.rest
    return (lists or "read-only" in marks) and "sends" not in marks


def _apply(call: Invocation) -> None:
    reading = call.reading
    entry = reading.entry
    if reading.values:
        for role, value in reading.values:
            if role in PREPARING_ROLES:
                PREPARING_ROLES[role](call, value)
        for role, value in reading.values:
            if role not in PREPARING_ROLES and role != "target":
                WORD_ROLES[role](call, value)
    if entry.handler:
        HANDLERS[entry.handler](call)
    if operands := reading.operands:
        for role, operand in zip(reading.layout().roles(len(operands)), operands, strict=True):
            WORD_ROLES.get(role, mention)(call, operand)
    for role, value in reading.values:
        if role == "target":
            WORD_ROLES[role](call, value)
    if "rest-handled" not in call.marks and "inert" not in call.marks:
        _apply_rest(call)


def _apply_rest(call: Invocation) -> None:
    words, role = call.reading.rest, call.reading.rest_role
    if not words:
        if "opens-shell" in call.marks and not call.launches and call.setting.stdin.source != "terminal":
            call.run_input()
    elif role == "command":
        scope, command = with_assignments(call, words) if "assigns" in call.marks else (call.scope, words)
        if "versioned" in call.marks and command:
            command = [_VERSION.sub("", command[0]), *command[1:]]
        call.launch(command, scope)
    elif role == "command-line":
        call.launch(" ".join(words))
    elif role == "remote-command":
        call.launch_remotely(words)
    elif role == "remote-line":
        call.launch_remotely(" ".join(words))
    else:
        for word in words:
            mention(call, word)


def _apply_environment(call: Invocation) -> None:
    """Follow the variables that the script itself has exported."""
    scope = call.scope
    call.findings.disk.spend(len(scope.exported))
    if "harmless" in call.marks or "wrapper" in call.marks:
        return
    for name in sorted(scope.exported - INHERITED):
        value = scope.text(name)
        if _COMMAND_VARIABLE.fullmatch(name) and UNKNOWN not in value:
            call.launch(value, Scope(scope.cwd, {"HOME": (scope.text("HOME"),)}), stdin=Input("file"))
        elif _PROXY_VARIABLE.fullmatch(name) and (call.destinations or call.marks & {"fetches", "sends"}):
            places.proxy(call, value)


def _record_connections(call: Invocation, text: str) -> None:
    marks = call.marks
    if call.setting.remote or "offline" in marks:
        return
    destinations = call.destinations
    if (not call.is_located and ("fetches" in marks or "sends" in marks)) or "goes-anywhere" in marks:
        host = None if "goes-anywhere" in marks else call.reading.entry.host
        destinations.append(NetworkUse(host, _HTTPS_PORT if host else None, False, text))
    writes = ("sends" in marks and "dry-run" not in marks) or "posts" in marks
    for place in destinations:
        call.findings.add_network(NetworkUse(place.host, place.port, writes, place.spelled))
