"""Where a git command throws away what isn't committed.

The mark `discards-folder` says that it does so across the tree, a folder or a glob, and not only in named files.
"""

from barry.policy.shell.invocation import Invocation
from barry.policy.shell.repositories import find_repository, has_reference
from barry.policy.shell.script import top_level
from barry.policy.shell.unknown import UNKNOWN

_MAKES_A_BRANCH = ("-b", "-B", "--orphan", "--detach", "-t")


def record_discards(invocation: Invocation) -> None:
    options = invocation.options
    match invocation.parsed.subcommands:
        case ["restore"] if "-W" in options or "-S" not in options:
            _discard_paths(invocation, invocation.operands)
        case ["rm"] if "-f" in options and "--cached" not in options:
            _discard_paths(invocation, invocation.operands)
        case ["checkout"]:
            paths = _checked_out_paths(invocation)
            _discard_paths(invocation, paths)
            if "-f" in options and not paths:
                _discard_tree(invocation)
        case ["checkout-index"] if "-f" in options and options.keys().isdisjoint(("--prefix", "--temp")):
            takes_all = "-a" in options or "--stdin" in options
            _discard_paths(invocation, ["."] if takes_all else invocation.operands)
        case ["clean"]:
            _discard_paths(invocation, invocation.operands or ["."])
        case ["switch"] | ["submodule", "deinit" | "update"] if "-f" in options:
            _discard_tree(invocation)
        case ["reset"] if "--hard" in options:
            _discard_tree(invocation)
        case ["read-tree"] if "--reset" in options and "-u" in options:
            _discard_tree(invocation)
        case ["stash", "drop" | "clear"]:  # the stash and the branches are in `.git`
            invocation.discard(f"{_top_level(invocation)}/.git", tracked_only=False)
        case ["branch"] if "-f" in options:
            invocation.discard(f"{_top_level(invocation)}/.git", tracked_only=False)


def _discard_tree(invocation: Invocation) -> None:
    invocation.marks.add("discards-folder")
    invocation.discard(_top_level(invocation), tracked_only=_spares_untracked_files(invocation))


def _discard_paths(invocation: Invocation, pathspecs: list[str]) -> None:
    if "--pathspec-from-file" in invocation.options or ("-p" in invocation.options and not pathspecs):
        _discard_tree(invocation)
    for word in pathspecs:
        path = word.removeprefix(":(literal)")
        if path.startswith((":/", ":(top)")) and not path.startswith((":/!", ":/^")):
            path = f"{_top_level(invocation)}/{path.removeprefix(':/').removeprefix(':(top)')}"
        if path.startswith(":"):  # other magic, such as an exclusion, which stands for all the rest
            _discard_tree(invocation)
            continue
        if _covers_many(invocation, path):
            invocation.marks.add("discards-folder")
        invocation.discard(path, tracked_only=_spares_untracked_files(invocation))


def _spares_untracked_files(invocation: Invocation) -> bool:
    """A command that names another commit may bring a file of the same name as an untracked one."""
    subcommand, operands = invocation.parsed.subcommands[0], invocation.operands
    if subcommand == "checkout":
        return operands in (paths := _checked_out_paths(invocation), ["HEAD", *paths])
    if subcommand == "reset":
        return operands in ([], ["HEAD"])
    return subcommand in ("rm", "checkout-index") or (subcommand == "restore" and "-s" not in invocation.options)


def _covers_many(invocation: Invocation, path: str) -> bool:
    if path.rpartition("/")[2] in ("", ".", "..") or invocation.is_folder(path):
        return True
    # Brackets alone match few files, and are usual in names such as `app/[id]/page.tsx`.
    return ("*" in path or "?" in path) and not invocation.builder.exists(invocation.path(path))


def _checked_out_paths(invocation: Invocation) -> list[str]:
    """The first operand is a revision unless it comes after `--`, or it can only be a path."""
    argv, operands = invocation.parsed.argv, invocation.operands
    if "--" in argv:
        return list(argv[argv.index("--") + 1 :])
    if not operands or not invocation.options.keys().isdisjoint(_MAKES_A_BRANCH):
        return []
    return operands if _is_path(invocation, operands[0]) else operands[1:]


def _is_path(invocation: Invocation, word: str) -> bool:
    if word.startswith((".", ":", "/")) or word.endswith("/") or "*" in word or "?" in word:  # no branch is so named
        return True
    if UNKNOWN in word or not invocation.builder.exists(invocation.path(word)):
        return False
    disk = invocation.builder.disk
    repository = find_repository(invocation.scope.cwd, disk)
    return not (repository and has_reference(repository, word, disk))


def _top_level(invocation: Invocation) -> str:
    return top_level(invocation.scope.cwd, invocation.builder.disk) or invocation.scope.cwd
