"""Works out what one command does, from its entry in the table."""

import re
from collections.abc import Sequence

from barry.policy.shell import network_roles
from barry.policy.shell.arguments import parse_arguments
from barry.policy.shell.handlers import HANDLERS, git
from barry.policy.shell.invocation import Context, Invocation, NestedCommand, Stdin
from barry.policy.shell.roles import PREPARING_ROLES, ROLES, ApplyRole, mention, with_assignments
from barry.policy.shell.scope import INHERITED, Scope
from barry.policy.shell.script import CommandRun, ScriptBuilder
from barry.policy.shell.table import UNLISTED_PROGRAM
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS
from barry.protocol.policy import NetworkUse

# Git's roles are added here because its handler can't be imported by `roles.py`, which the handlers import.
WORD_ROLES: dict[str, ApplyRole] = {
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


def analyse_command(
    argv: Sequence[str], text: str, scope: Scope, context: Context, builder: ScriptBuilder
) -> tuple[CommandRun, list[NestedCommand]]:
    """Record the command's files and connections. Returns its `CommandRun`, and the commands that it starts."""
    builder.disk.spend(4 + len(argv) + sum(map(len, argv)) // 16)
    if UNKNOWN in argv[0] and (
        UNKNOWN in argv[0].rpartition("/")[2] or (context.computed and UNKNOWN_WORDS in argv[0])
    ):
        _apply_roles(Invocation(parse_arguments(["", *argv[1:]]), scope, context, builder))
        return CommandRun(text, unknowable=True, wrapper=context.wrapper, remote=context.remote), []

    parsed = parse_arguments(argv)
    invocation = Invocation(parsed, scope, context, builder)
    marks, is_system_program = invocation.marks, parsed.is_system_program
    if not is_system_program:
        invocation.touch(argv[0], "read")
    if _only_asks_for_help(invocation):
        marks.add("read-only")
    else:
        _apply_roles(invocation)
        if not scope.exported <= INHERITED:
            _apply_environment(invocation)
        if invocation.destinations or "fetches" in marks or "sends" in marks:
            _record_connections(invocation, text)

    invocation.unknowable |= "unknowable" in marks
    tampered = scope.tampered or "unsafe" in marks
    only_wraps = "wrapper" in marks and bool(invocation.launches or "runs-code" in marks)
    may_be_safe = is_system_program and not invocation.unknowable and "changes" not in marks
    run = CommandRun(
        text,
        unknowable=invocation.unknowable,
        read_only=may_be_safe and not tampered and (only_wraps or _reads_only(invocation)),
        parsed=parsed,
        tampered=tampered,
        harmless=may_be_safe and (only_wraps or "harmless" in marks),
        wrapper=context.wrapper,
        part_of_wrapper=context.part_of_wrapper,
        home=builder.home,
        cwd=invocation.scope.cwd,
        remote=context.remote,
        input=context.stdin.text,
        discards=invocation.discards,
    )
    return run, invocation.launches


def _only_asks_for_help(invocation: Invocation) -> bool:
    parsed = invocation.parsed
    if parsed.argv[-1] not in ("--help", "--version") or parsed.entry is UNLISTED_PROGRAM:
        return False
    is_bare = len(parsed.argv) == len(parsed.subcommands) + 2
    return is_bare and (parsed.argv[-1] == "--help" or not parsed.subcommands)


def _reads_only(invocation: Invocation) -> bool:
    marks = invocation.marks
    if "unknown-option" in marks and not invocation.parsed.entry.has_only_plain_options:
        return False
    if "dry-run" in marks:
        return True
    only_lists = "read-only-bare" in marks and not invocation.operands and not invocation.parsed.rest
    return (only_lists or "read-only" in marks) and "sends" not in marks


def _apply_roles(invocation: Invocation) -> None:
    """Apply the role of each word. A `target` comes after the operands, which are its sources."""
    parsed = invocation.parsed
    entry = parsed.entry
    if parsed.values:
        for role, value in parsed.values:
            if role in PREPARING_ROLES:
                PREPARING_ROLES[role](invocation, value)
        for role, value in parsed.values:
            if role not in PREPARING_ROLES and role != "target":
                WORD_ROLES[role](invocation, value)
    if entry.handler:
        HANDLERS[entry.handler](invocation)
    if operands := parsed.operands:
        for role, operand in zip(parsed.layout().roles(len(operands)), operands, strict=True):
            WORD_ROLES.get(role, mention)(invocation, operand)
    for role, value in parsed.values:
        if role == "target":
            WORD_ROLES[role](invocation, value)
    if "rest-handled" not in invocation.marks and "inert" not in invocation.marks:
        _apply_rest(invocation)


def _apply_rest(invocation: Invocation) -> None:
    words, role, marks = invocation.parsed.rest, invocation.parsed.rest_role, invocation.marks
    if not words:
        if "opens-shell" in marks and not invocation.launches and invocation.context.stdin.source != "terminal":
            invocation.run_input()
    elif role == "command":
        scope, command = with_assignments(invocation, words) if "assigns" in marks else (invocation.scope, words)
        if "versioned" in marks and command:
            command = [_VERSION.sub("", command[0]), *command[1:]]
        invocation.launch(command, scope)
    elif role == "command-line":
        invocation.launch(" ".join(words))
    elif role == "remote-command":
        invocation.launch_remotely(words)
    elif role == "remote-line":
        invocation.launch_remotely(" ".join(words))
    else:
        for word in words:
            mention(invocation, word)


def _apply_environment(invocation: Invocation) -> None:
    """Follow the variables that the script itself has exported."""
    scope = invocation.scope
    invocation.builder.disk.spend(len(scope.exported))
    if "harmless" in invocation.marks or "wrapper" in invocation.marks:
        return
    for name in sorted(scope.exported - INHERITED):
        value = scope.text(name)
        if _COMMAND_VARIABLE.fullmatch(name) and UNKNOWN not in value:
            invocation.launch(value, Scope(scope.cwd, {"HOME": (scope.text("HOME"),)}), stdin=Stdin("file"))
        elif _PROXY_VARIABLE.fullmatch(name) and (invocation.destinations or invocation.marks & {"fetches", "sends"}):
            network_roles.proxy(invocation, value)


def _record_connections(invocation: Invocation, text: str) -> None:
    marks = invocation.marks
    if invocation.context.remote or "offline" in marks:
        return
    destinations = invocation.destinations
    if (not invocation.has_destination and ("fetches" in marks or "sends" in marks)) or "goes-anywhere" in marks:
        host = None if "goes-anywhere" in marks else invocation.parsed.entry.host
        destinations.append(NetworkUse(host, _HTTPS_PORT if host else None, False, text))
    writes = ("sends" in marks and "dry-run" not in marks) or "posts" in marks
    for destination in destinations:
        use = NetworkUse(destination.host, destination.port, writes, destination.spelled)
        if request := network_roles.request_of(invocation, destination, writes=writes):
            use = NetworkUse(use.host, use.port, writes, use.spelled, None, *request)
        invocation.builder.add_network(use)
