"""What git's configuration, refspecs and `revision:path` words add to its entry in the table."""

import re
import shlex
from posixpath import normpath

from barry.policy.shell import places
from barry.policy.shell.findings import top_level
from barry.policy.shell.invocation import Input, Invocation
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import FileUse, NameFilter

_RUNS_A_COMMAND = re.compile(
    r"core\.(?:pager|editor|sshcommand|askpass)|pager\..+|sequence\.editor|diff\.external"
    r"|.+\.(?:cmd|command|textconv|clean|smudge|driver)"
)
_HARMLESS_SETTING = re.compile(r"(?:color|advice)\..+|core\.quotepath|user\.(?:name|email)")
_FORCES_PUSH = re.compile(r"remote\..+\.(?:push=\+|mirror=(?!false)).*")
_IS_OFF = ("false", "no", "off", "0", "")
_CHANGE_THE_REPOSITORY = re.compile(
    "add|am|apply|checkout|cherry-pick|clean|commit|merge|pull|rebase|re(?:set|store|vert)|switch"
)
_GLOB_ON_A_NAME = re.compile(r"\*[\w.-]+")
_FOLDER_OF_A_GLOB = re.compile(r"([^:*?\[]*/)[^/]*[*?\[]")
_FROM_THE_TOP = re.compile(r"^:(?:/(?![!^])|\(top\))")
_PATH_IN_OBJECT = re.compile(r"(?::[0-3]|[^:]*):(.+)")


def git(call: Invocation) -> None:
    reading = call.reading
    for role, setting in reading.values:
        if role == "git-setting":
            name, _, value = setting.partition("=")
            _configure(call, name.lower(), value)
    subcommand = reading.subcommands[0] if reading.subcommands else ""
    operands = reading.operands
    for path in _written(call, subcommand):
        call.touch(path, "write")
    if subcommand == "push":
        _refspecs(call)
    elif subcommand == "clean" and "dry-run" in call.marks:
        call.options.pop("-f", None)
    elif subcommand == "grep":
        _search(call, operands[0 if call.options.keys() & {"-e", "-f"} else 1 :], default=".")
    elif subcommand in ("log", "whatchanged") and "-p" in call.options and call.options.keys() & {"-S", "-G"}:
        _search(call, operands, default=_top_level(call))
    elif subcommand == "config" and len(operands) == 2 and operands[0].lower().startswith("alias."):
        call.findings.git_aliases[operands[0][6:].lower()] = operands[1]
    elif not subcommand and operands and operands[0].lower() in call.findings.git_aliases:
        _alias(call, operands[0])


def _search(call: Invocation, operands: list[str], *, default: str) -> None:
    """Each operand is a path, a glob or a revision. Only paths and simple globs narrow the search."""
    operands = [_FROM_THE_TOP.sub(lambda _: f"{_top_level(call)}/", word) for word in operands]
    paths = [word for word in operands if call.findings.exists(call.path(word))]
    # A glob such as `../*.csv` reaches whatever is in the folder before its first wildcard.
    paths += [match[1] for word in operands if (match := _FOLDER_OF_A_GLOB.match(word))]
    globs = tuple(word for word in operands if _GLOB_ON_A_NAME.fullmatch(word))
    tracked_only = "recursive" not in call.marks
    searches = dict.fromkeys(paths, NameFilter(tracked_only=tracked_only))
    if globs or not paths:
        searches.setdefault(default, NameFilter(only=globs, tracked_only=tracked_only))
    for path, names in searches.items():
        call.findings.add_file(FileUse(call.path(path), "read", names))


def _written(call: Invocation, subcommand: str) -> list[str]:
    """What a subcommand writes without naming it as an operand of its own kind."""
    argv, operands = call.reading.argv, call.reading.operands
    if subcommand == "config":
        return _settings_written(call)
    if subcommand == "init" and not operands:
        return ["."]
    if subcommand == "clone" and len(operands) == 1:
        return [re.split("[/:]", operands[0].rstrip("/"))[-1].removesuffix(".git")]
    paths = list(argv[argv.index("--") + 1 :]) if subcommand == "checkout" and "--" in argv else []
    if _CHANGE_THE_REPOSITORY.fullmatch(subcommand) and call.marks.isdisjoint(("read-only", "dry-run")):
        # Work in the repository at hand isn't a write to its folder, or every rule on a subfolder would stop it.
        cwd, start = normpath(call.scope.cwd) + "/", call.findings.start + "/"
        paths += [] if cwd.startswith(start) or start.startswith(cwd) or UNKNOWN in cwd else ["."]
    return paths


def _settings_written(call: Invocation) -> list[str]:
    reading, options = call.reading, call.options
    assigns = len(reading.subcommands) == 1 and len(reading.operands) > 1 and "--get" not in options
    if not assigns and "changes" not in call.marks and "read-only" in call.marks:
        return []
    if "--global" in options:
        return [call.scope.text("HOME") + "/.gitconfig"]
    return options.get("-f") or ["/etc/gitconfig" if "--system" in options else _top_level(call) + "/.git/config"]


def _configure(call: Invocation, name: str, value: str) -> None:
    if not _HARMLESS_SETTING.fullmatch(name):
        call.marks.add("unsafe")
    subcommands = call.reading.subcommands
    if name.startswith("alias."):
        call.findings.git_aliases[name[6:]] = UNKNOWN if "--config-env" in call.options else value
    elif name.endswith(".proxy") and call.marks & {"fetches", "sends"}:
        places.proxy(call, value)
    elif _RUNS_A_COMMAND.fullmatch(name) and value not in _IS_OFF:
        call.launch(value, stdin=Input("file"))
    elif (subcommands == ["clean"] and name == "clean.requireforce") or (
        subcommands == ["push"] and _FORCES_PUSH.fullmatch(f"{name}={value}")
    ):
        call.options.setdefault("-f", [])


def _refspecs(call: Invocation) -> None:
    for refspec in call.reading.operands:
        if refspec.startswith("+"):
            call.options.setdefault("-f", [])
        if refspec.startswith((":", "+:")) and refspec.strip("+:"):
            call.options.setdefault("-d", [])


def _alias(call: Invocation, name: str) -> None:
    expansion = call.findings.git_aliases[name.lower()]
    argv = call.reading.argv
    place = argv.index(name, 1)
    if expansion.startswith("!"):
        call.launch(f"{expansion[1:]} {shlex.join(argv[place + 1 :])}")
        return
    call.launch([*argv[:place], *call.words_in(expansion), *argv[place + 1 :]])


def revision(call: Invocation, word: str) -> None:
    """A revision, a path, or `revision:path`, whose contents are shown."""
    if word.startswith((":!", ":^", ":(")):
        return
    match = _PATH_IN_OBJECT.fullmatch(word)
    if not match:
        call.touch(word, "read", whole="recursive" in call.marks)
    elif match[1].startswith(("./", "../")):
        call.touch(match[1], "read")
    else:
        call.touch(f"{_top_level(call)}/{match[1].lstrip('/')}", "read")


def object_(call: Invocation, word: str) -> None:
    """Where only a summary of a path is shown, `revision:path` is still shown whole."""
    if ":" in word:
        revision(call, word)


def pathspec(call: Invocation, word: str) -> None:
    """A branch, or a path whose working copy is replaced."""
    if call.findings.exists(call.path(word)):
        call.touch(word, "write")


def _top_level(call: Invocation) -> str:
    return top_level(call.scope.cwd, call.findings.disk) or call.scope.cwd
