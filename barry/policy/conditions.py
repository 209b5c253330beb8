"""Tests the conditions of shell rules, such as the `${folder}` of `git restore ${folder}`.

A test answers None if the answer can't be known until the command runs.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from posixpath import basename, dirname, join, normpath

from barry.policy.disk import Disk
from barry.policy.globs import includes_file, includes_folder, matches_any_glob
from barry.policy.scratch import SessionFolders
from barry.policy.shell import CommandRules, CommandRun, Script
from barry.policy.shell.arguments import ParsedArguments, parse_arguments
from barry.policy.shell.launchers import other_names, script_of
from barry.policy.shell.repositories import Repository, repository_at
from barry.policy.shell.rule_text import Condition
from barry.policy.shell.rules import is_switched_off
from barry.policy.shell.sql import statements_in
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import FileUse, ProgramStart, Rule
from barry.system.paths import is_within

_HISTORY = re.compile(
    r"(?:/(?:HEAD|packed-refs|reftable|refs(?:/heads)?|objects(?:/[0-9a-f]{2}(?:/[0-9a-f]+)?|/pack(?:/pack-\w+\.pack)?)?))?"
)
"""The paths in a git folder without which commits are lost. Git can do without a lock, a log or the index."""
_GIT_HOOK = re.compile(r"(?:hooks|\.husky(?:/_)?|scripts)\Z")
_NAMES_IN_HISTORY = ("HEAD", "packed-refs", "pack-0123abcd.pack", "0123456789abcdef0123456789abcdef012345")
_NARROWS_UNSEEN = frozenset("-path -ipath -wholename -regex -iregex -maxdepth -xtype -lname -inum -samefile".split())
"""Tests of `find` that a `NameFilter` can't stand for, and that seldom pick git's objects."""
_DRY_RUN_OPTIONS = (
    "--dry-run",
    "-dry-run",
    "--dryrun",
    "--dry",
    "--pretend",
    "--preview-only",
    "--what-if",
    "--help",
    "-help",
)
_MAKE_REPOSITORIES = (["git", "init"], ["git", "clone"], ["gh", "repo", "clone"], ["mktemp"])


class Circumstances:
    """What the conditions may ask about one call."""

    def __init__(self, folders: SessionFolders, script: Script, program: ProgramStart | None, disk: Disk) -> None:
        self._folders, self._script, self._program, self._disk = folders, script, program, disk

    def holds(self, condition: Condition, run: CommandRun) -> bool | None:
        assert run.parsed
        if test := _WORD_TESTS.get(condition.name):
            self._disk.spend(len(run.parsed.argv) + (sum(map(len, run.parsed.argv)) + len(run.input or "")) // 64)
            return test(run, run.parsed, condition.choices)
        if condition.name == "caller:":
            # A command that the starting program would only launch has that program for its caller.
            return not run.wrapper and any(map(_caller_rules(condition.choices).lifts, self._callers))
        return {"unsaved": self._unsaved, "git": self._destroys_history, "scratch": self._scratch}[condition.name](run)

    @cached_property
    def _callers(self) -> list[CommandRun]:
        """Each name of the calling process: as an interpreter, as its script, and as that script's package."""
        if not (self._program and self._program.caller):
            return []
        commands: list[Sequence[str]] = [self._program.caller]
        # A hook is named after its event, so `.git/hooks/pre-commit` isn't the program of that name.
        if (script := script_of(parse_arguments(commands[0]))) and not _GIT_HOOK.search(dirname(script[0])):
            commands.append(script)
        for program, *arguments in commands[:]:
            commands += ([name, *arguments] for name in other_names(program))
            if basename(program).startswith("git-"):
                commands.append(["git", basename(program).removeprefix("git-"), *arguments])
        return [CommandRun("", parsed=parse_arguments(argv)) for argv in commands]

    def _unsaved(self, run: CommandRun) -> bool | None:
        if run.discards and (run.remote or not self._folders.policy.checkpoints):
            return True
        known = [use.path for use in run.discards if UNKNOWN not in use.path]
        if any(not is_within(self._entry(path), self._folders.workspace) for path in known):
            return True
        return None if len(known) < len(run.discards) else False

    def _entry(self, path: str) -> str:
        """Where the path's last part is. A link there is removed itself, unless a slash follows it."""
        if basename(path) in ("", ".", ".."):
            return self._disk.resolve(path)
        return join(self._disk.resolve(dirname(path)), basename(path))

    def _destroys_history(self, run: CommandRun) -> bool:
        return any(self._histories_destroyed(run))

    def _histories_destroyed(self, run: CommandRun) -> Iterator[str]:
        """The git folders that the command would remove, or remove commits from."""
        for use in run.discards:
            path = normpath(use.path) if UNKNOWN in use.path else self._entry(use.path)
            before, marker, _ = f"{path}/".rpartition("/.git/")
            holding = [own for own in self._folders.git_folders if is_within(path, own)]
            for folder in [f"{before}/.git"] if marker else holding:
                if _HISTORY.fullmatch(path[len(folder) :]) and _takes_history(use, run, is_inside=True):
                    yield folder
            for own in self._folders.git_folders if use.contents and not holding else ():
                if is_within(own, path) and _takes_history(use, run, is_inside=False) and self._disk.exists(own):
                    yield own

    def _scratch(self, run: CommandRun) -> bool | None:
        if run.parsed and run.parsed.program == "git":
            makes = self._makes_a_remote if "sends" in run.parsed.marks else self._makes_repositories
            return self._folders.git_works_on_scratch(run, self._disk, makes_repositories=makes)
        folders = list(self._histories_destroyed(run))
        known = [folder for folder in folders if UNKNOWN not in folder]
        if not folders or not all(self._folders.is_scratch(self._owner_of(it), self._disk) for it in known):
            return False
        return True if len(known) == len(folders) else None if self._makes_repositories else False

    def _owner_of(self, git_folder: str) -> Repository:
        top = git_folder.removesuffix("/.git")
        return repository_at(top, self._disk) or Repository(top, git_folder)

    @cached_property
    def _makes_repositories(self) -> bool:
        commands = (run.parsed for run in self._script.runs if run.parsed)
        return any([it.program, *it.subcommands] in _MAKE_REPOSITORIES for it in commands)

    @cached_property
    def _makes_a_remote(self) -> bool:
        """An ordinary clone has a remote that was there before."""
        commands = (run.parsed for run in self._script.runs if run.parsed and run.parsed.program == "git")
        return any(it.subcommands == ["init"] or "--bare" in it.options for it in commands)


@lru_cache(maxsize=256)
def _caller_rules(choices: tuple[str, ...]) -> CommandRules:
    return CommandRules([*map(Rule, choices)])


def _takes_history(use: FileUse, run: CommandRun, *, is_inside: bool) -> bool:
    """Whether the files that a command picks in a folder include git's objects."""
    finder = next((it.parsed for it in (run, run.wrapper) if it and it.parsed and it.parsed.program == "find"), None)
    narrowed = _NARROWS_UNSEEN.intersection(finder.argv) if finder else frozenset()
    # The program watcher will see what an unknown test is.
    if finder and ("-empty" in finder.argv or ("-size", "0") in pairwise(finder.argv) or _has_unknown_test(finder)):
        return False
    if use.contents is None:
        return True
    if not is_inside and (narrowed or not includes_folder(".git", use.contents)):
        return False
    return any(includes_file(name, use.contents) for name in _NAMES_IN_HISTORY)


def _has_unknown_test(find: ParsedArguments) -> bool:
    return any(UNKNOWN in value for _, value in find.values)


def _covers_a_folder(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool | None:
    # The shell has turned a glob into the names of files, so only the command's text still shows it.
    if "discards-folder" in parsed.marks or (run.discards and "*" in run.text and "*" not in "".join(parsed.argv)):
        return True
    return None if any(UNKNOWN in basename(use.path) for use in run.discards) else False


def _forces_without_lease(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool:
    return "--force-with-lease" not in parsed.options or "-f" not in parsed.implied


def _is_dry_run(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool:
    """Also a request for help. A program that has no such option refuses it, and so does nothing either."""
    if "dry-run" in parsed.marks and not is_switched_off("--dry-run", parsed):
        return True
    short_help = parsed.entry.options.get("-h")
    if parsed.argv[-1] == "-h" and "-h" in parsed.options and not (short_help and short_help.roles):
        return True
    given = (name for name in _DRY_RUN_OPTIONS if name in parsed.options and not is_switched_off(name, parsed))
    return any(name.endswith("help") or "no-dry-run" not in parsed.marks for name in given)


def _matches(texts: Iterable[str], globs: Iterable[str]) -> bool:
    lowered = [glob.lower() for glob in globs]
    return any(matches_any_glob(text.lower(), lowered, if_too_long=False) for text in texts)


def _texts(run: CommandRun, parsed: ParsedArguments) -> list[str]:
    return [*parsed.operands, *(value for _, value in parsed.values), *filter(None, [run.input])]


def _has_word(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool:
    """Past a command's first two words, one that follows an unlisted option is taken for its value."""
    return _matches(
        (it for index, it in enumerate(parsed.words) if index < 2 or index not in parsed.maybe_values), choices
    )


def _has_text(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool:
    return any(choice.lower() in text.lower() for text in _texts(run, parsed) for choice in choices)


def _has_statement(run: CommandRun, parsed: ParsedArguments, choices: Sequence[str]) -> bool:
    starts = tuple(f"{choice.lower()} " for choice in choices)
    return any(f"{it} ".startswith(starts) for text in _texts(run, parsed) for it in statements_in(text))


_WORD_TESTS: dict[str, Callable[[CommandRun, ParsedArguments, Sequence[str]], bool | None]] = {
    "folder": _covers_a_folder,
    "without-lease": _forces_without_lease,
    "dry-run": _is_dry_run,
    "word:": _has_word,
    "text:": _has_text,
    "sql:": _has_statement,
}
"""The tests that need only the command."""
