"""What git's configuration, refspecs and `revision:path` words add to its entry in the table."""

import re
import shlex
from posixpath import normpath

from barry.policy.shell import network_roles
from barry.policy.shell.handlers.git_config import record_settings_written
from barry.policy.shell.handlers.git_discards import record_discards
from barry.policy.shell.invocation import Invocation, Stdin
from barry.policy.shell.script import top_level
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import FileUse, NameFilter

_RUNS_A_COMMAND = re.compile(
    r"core\.(?:pager|editor|sshcommand|askpass)|pager\..+|sequence\.editor|diff\.external"
    r"|.+\.(?:cmd|command|textconv|clean|smudge|driver)"
)
_HARMLESS_SETTING = re.compile(r"(?:color|advice)\..+|core\.quotepath|user\.(?:name|email)")
_FORCES_PUSH = re.compile(r"remote\..+\.(?:push=\+|mirror=(?!false)).*")
_DELETES_BY_PUSH = re.compile(r"remote\..+\.push=:.+")
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR")
_IS_OFF = ("false", "no", "off", "0", "")
_CHANGE_THE_REPOSITORY = re.compile(
    "add|am|apply|checkout|cherry-pick|clean|commit|merge|pull|rebase|re(?:set|store|vert)|switch"
)
_GLOB_ON_A_NAME = re.compile(r"\*[\w.-]+")
_FOLDER_OF_A_GLOB = re.compile(r"([^:*?\[]*/)[^/]*[*?\[]")
_FROM_THE_TOP = re.compile(r"^:(?:/(?![!^])|\(top\))")
_PATH_IN_OBJECT = re.compile(r"(?::[0-3]|[^:]*):(.+)")


def git(invocation: Invocation) -> None:
    parsed = invocation.parsed
    for role, setting in parsed.values:
        if role == "git-setting":
            name, _, value = setting.partition("=")
            _configure(invocation, name.lower(), value)
    subcommand = parsed.subcommands[0] if parsed.subcommands else ""
    operands = parsed.operands
    for path in _written(invocation, subcommand):
        invocation.touch(path, "write")
    record_discards(invocation)
    scope = invocation.scope
    parsed.values += [("git-folder", scope.text(name)) for name in _REDIRECTING_VARIABLES if name in scope.variables]
    if subcommand == "config":
        record_settings_written(invocation, _top_level(invocation))
    if subcommand in ("push", "send-pack"):
        _refspecs(invocation)
    elif subcommand == "clean" and "dry-run" in invocation.marks:
        invocation.options.pop("-f", None)
    elif subcommand == "grep":
        _search(invocation, operands[0 if invocation.options.keys() & {"-e", "-f"} else 1 :], default=".")
    elif (
        subcommand in ("log", "whatchanged") and "-p" in invocation.options and invocation.options.keys() & {"-S", "-G"}
    ):
        _search(invocation, operands, default=_top_level(invocation))
    elif subcommand == "config" and len(operands) == 2 and operands[0].lower().startswith("alias."):
        invocation.builder.git_aliases[operands[0][6:].lower()] = operands[1]
    elif not subcommand and operands and operands[0].lower() in invocation.builder.git_aliases:
        _alias(invocation, operands[0])


def _search(invocation: Invocation, operands: list[str], *, default: str) -> None:
    """Each operand is a path, a glob or a revision. Only paths and simple globs narrow the search."""
    operands = [_FROM_THE_TOP.sub(lambda _: f"{_top_level(invocation)}/", word) for word in operands]
    paths = [word for word in operands if invocation.builder.exists(invocation.path(word))]
    # A glob such as `../*.csv` reaches whatever is in the folder before its first wildcard.
    paths += [match[1] for word in operands if (match := _FOLDER_OF_A_GLOB.match(word))]
    globs = tuple(word for word in operands if _GLOB_ON_A_NAME.fullmatch(word))
    tracked_only = "recursive" not in invocation.marks
    searches = dict.fromkeys(paths, NameFilter(tracked_only=tracked_only))
    if globs or not paths:
        searches.setdefault(default, NameFilter(only=globs, tracked_only=tracked_only))
    for path, names in searches.items():
        invocation.builder.add_file(FileUse(invocation.path(path), "read", names))


def _written(invocation: Invocation, subcommand: str) -> list[str]:
    """What a subcommand writes without naming it as an operand of its own kind."""
    argv, operands = invocation.parsed.argv, invocation.operands
    if subcommand == "init" and not operands:
        return ["."]
    if subcommand == "clone" and len(operands) == 1:
        return [re.split("[/:]", operands[0].rstrip("/"))[-1].removesuffix(".git")]
    paths = list(argv[argv.index("--") + 1 :]) if subcommand == "checkout" and "--" in argv else []
    if _CHANGE_THE_REPOSITORY.fullmatch(subcommand) and invocation.marks.isdisjoint(("read-only", "dry-run")):
        # Work in the repository at hand isn't a write to its folder, or every rule on a subfolder would stop it.
        cwd, start = normpath(invocation.scope.cwd) + "/", invocation.builder.start + "/"
        paths += [] if cwd.startswith(start) or start.startswith(cwd) or UNKNOWN in cwd else ["."]
    return paths


def _configure(invocation: Invocation, name: str, value: str) -> None:
    if not _HARMLESS_SETTING.fullmatch(name):
        invocation.marks.add("unsafe")
    subcommands = invocation.parsed.subcommands
    if name.startswith("alias."):
        invocation.builder.git_aliases[name[6:]] = UNKNOWN if "--config-env" in invocation.options else value
    elif name.endswith(".proxy") and invocation.marks & {"fetches", "sends"}:
        network_roles.proxy(invocation, value)
    elif _RUNS_A_COMMAND.fullmatch(name) and value not in _IS_OFF:
        invocation.launch(value, stdin=Stdin("file"))
    elif (subcommands == ["clean"] and name == "clean.requireforce") or (
        subcommands == ["push"] and _FORCES_PUSH.fullmatch(f"{name}={value}")
    ):
        invocation.parsed.give_option("-f")
    elif subcommands == ["push"] and _DELETES_BY_PUSH.fullmatch(f"{name}={value}"):
        invocation.parsed.give_option("-d")


def _refspecs(invocation: Invocation) -> None:
    for refspec in invocation.operands:
        if refspec.startswith("+"):
            invocation.parsed.give_option("-f")
        if refspec.startswith((":", "+:")) and refspec.strip("+:"):
            invocation.parsed.give_option("-d")


def _alias(invocation: Invocation, name: str) -> None:
    expansion = invocation.builder.git_aliases[name.lower()]
    argv = invocation.parsed.argv
    place = argv.index(name, 1)
    if expansion.startswith("!"):
        invocation.launch(f"{expansion[1:]} {shlex.join(argv[place + 1 :])}")
        return
    invocation.launch([*argv[:place], *invocation.words_in(expansion), *argv[place + 1 :]])


def revision(invocation: Invocation, word: str) -> None:
    """A revision, a path, or `revision:path`, whose contents are shown."""
    if word.startswith((":!", ":^", ":(")):
        return
    match = _PATH_IN_OBJECT.fullmatch(word)
    if not match:
        invocation.touch(word, "read", whole="recursive" in invocation.marks)
    elif match[1].startswith(("./", "../")):
        invocation.touch(match[1], "read")
    else:
        invocation.touch(f"{_top_level(invocation)}/{match[1].lstrip('/')}", "read")


def object_(invocation: Invocation, word: str) -> None:
    """Where only a summary of a path is shown, `revision:path` is still shown whole."""
    if ":" in word:
        revision(invocation, word)


def pathspec(invocation: Invocation, word: str) -> None:
    """A branch, or a path whose working copy is replaced."""
    if invocation.builder.exists(invocation.path(word)):
        invocation.touch(word, "write")


def _top_level(invocation: Invocation) -> str:
    return top_level(invocation.scope.cwd, invocation.builder.disk) or invocation.scope.cwd
