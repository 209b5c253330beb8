"""Works out which paths a git command would change, by asking git read-only questions before the command runs.

A question that fails adds no path: the command has the same fault, such as an unknown branch, and reports it itself.
"""

import codecs
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

_GLOBAL_OPTIONS_WITH_A_VALUE = "-c -C --git-dir --work-tree --namespace --config-env --attr-source --super-prefix"
_MERGE_OPTIONS = "-s --strategy -X --strategy-option --cleanup"
_PATCH_OPTIONS = "-p -C --directory --include --exclude --whitespace"
_OPTIONS_WITH_A_VALUE = {
    "checkout": "-b -B --orphan --conflict --pathspec-from-file",
    "switch": "-c --create -C --force-create --orphan --conflict",
    "restore": "-s --source --conflict --pathspec-from-file",
    "rm": "--pathspec-from-file",
    "merge": f"{_MERGE_OPTIONS} -m --message -F --file --into-name",
    "rebase": f"{_MERGE_OPTIONS} --onto -x --exec -C --empty --whitespace",
    "cherry-pick": f"{_MERGE_OPTIONS} -m --mainline",
    "revert": f"{_MERGE_OPTIONS} -m --mainline",
    "stash": "-m --message --pathspec-from-file",
    "clean": "-e --exclude",
    "apply": _PATCH_OPTIONS,
    "am": f"{_PATCH_OPTIONS} --patch-format",
    "push": "-o --push-option",
}
_STREAM = re.compile(r"-|/dev/stdin|/(?:dev|proc/self)/fd/(\d+)")
_NAMES_ONLY = ("--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules")


class GitCommand(NamedTuple):
    prefix: list[str]
    """The program, and the options before the subcommand."""
    subcommand: str
    options: list[tuple[str, str]]
    operands: list[str]
    after_dashes: list[str]

    def has(self, *names: str) -> bool:
        """Git accepts the start of a long option."""
        return any(
            name == option or (option.startswith("--") and name.startswith(option))
            for option, _ in self.options
            for name in names
        )

    def values(self, *names: str) -> list[str]:
        return [value for option, value in self.options if option in names]

    @property
    def words(self) -> list[str]:
        return self.operands + self.after_dashes


def parse(argv: Sequence[str]) -> GitCommand:
    words = iter(argv[1:])
    command = GitCommand([argv[0]], "", [], [], [])
    for word in words:
        if not word.startswith("-"):
            command = command._replace(subcommand=word)
            break
        command.prefix.extend([word, next(words, "")] if word in _GLOBAL_OPTIONS_WITH_A_VALUE.split() else [word])
    with_a_value = _OPTIONS_WITH_A_VALUE.get(command.subcommand, "").split()
    for word in words:
        if word == "--":
            command.after_dashes.extend(words)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            command.options.append((name, next(words, "") if name in with_a_value and not equals else value))
        elif word.startswith("-") and word != "-":
            for position, letter in enumerate(word[1:], 2):
                if f"-{letter}" in with_a_value:
                    command.options.append((f"-{letter}", word[position:] or next(words, "")))
                    break
                command.options.append((f"-{letter}", ""))
        else:
            command.operands.append(word)
    return command


class HeldProcess(Protocol):
    """A git process that waits for the watcher's answer."""

    folder: str

    def run_beside(self, argv: list[str], stdin: bytes = b"") -> str | None:
        """Runs a command with this process's folder and environment. Returns its output, or None if it fails."""

    def peek(self, descriptor: int) -> bytes:
        """All the input that waits at one of its descriptors, which the process can still read afterwards."""


class Changes(NamedTuple):
    paths: set[str] = set()
    """A final `/` means a folder and all that it holds."""
    from_commits: bool = False
    """Whether the command moves between commits or stashes, for which write protection may be lifted.

    A command that takes a patch or names its files could give a protected file any content, so it gets no such help.
    """


class Preview:
    def __init__(self, command: GitCommand, process: HeldProcess) -> None:
        self.command, self._process = command, process

    def changes(self) -> Changes:
        """With absolute paths. The method for each subcommand may also name them from the top of the work tree."""
        if self.command.has("-h", "--help"):
            return Changes()
        paths, from_commits = PREVIEWS[self.command.subcommand](self)
        return Changes({os.path.join(self.top, path) for path in paths}, from_commits)

    @cached_property
    def top(self) -> str:
        """The top of the work tree. Outside any repository, only `git apply` has one."""
        top = self._line("rev-parse", "--show-toplevel")
        if top or self.command.subcommand != "apply":
            return top
        changes_of_folder = [folder for option, folder in pairwise(self.command.prefix) if option == "-C"]
        return os.path.realpath(os.path.join(self._process.folder, *changes_of_folder))

    @property
    def saves_a_stash(self) -> bool:
        command = self.command
        return command.subcommand == "stash" and command.operands[:1] in ([], ["push"], ["save"])

    def would_stash(self, paths: list[str], *, tracked: bool) -> list[str]:
        """Those of `paths` that this `git stash` would take if the sandbox didn't keep them from it."""
        if not paths or self.command.has("-S", "--staged", "-p", "--patch"):
            return []
        if not tracked and not self.command.has("-u", "--include-untracked"):
            return []
        which = ["--cached"] if tracked else ["--others", "--exclude-standard"]
        names = self._names("ls-files", "-z", "--full-name", *which, "--", *self._stash_pathspecs)
        files = [os.path.join(self.top, name) for name in names]
        return [path for path in paths if any(f"{file}/".startswith(f"{path}/") for file in files)]

    def store_empty_stash(self) -> bool:
        """Gives the `git stash pop` that follows an entry to take. It would otherwise take an older one."""
        [*_, message] = ["nothing but files that Barry protects", *self.command.values("-m", "--message")]
        commit = ("-c", "user.name=Barry", "-c", "user.email=barry@localhost", "commit-tree", "HEAD^{tree}", "-pHEAD")
        # The time keeps two such entries from being one commit, which git would list once.
        index = self._line(*commit, "-m", f"index at {time.time_ns()}")
        entry = self._line(*commit, "-p", index, "-m", message)
        return self._git("stash", "store", "-m", message, entry) is not None

    def _git(self, *arguments: str, stdin: bytes = b"") -> str | None:
        settings = ("--no-pager", "-c", "diff.autoRefreshIndex=true", "-c", "log.showSignature=false")
        return self._process.run_beside([*self.command.prefix, *settings, *arguments], stdin)

    def _line(self, *arguments: str) -> str:
        return (self._git(*arguments) or "").removesuffix("\n")

    def _names(self, *arguments: str) -> set[str]:
        return set((self._git(*arguments) or "").split("\0")) - {""}

    def _diff(self, *arguments: str, pathspecs: Sequence[str] = ()) -> set[str]:
        return self._names("diff", *_NAMES_ONLY, *arguments, "--", *pathspecs)

    def _changed_by(self, *commits: str) -> set[str]:
        return self._names("log", "--no-walk", "--format=", "--root", *_NAMES_ONLY, *commits, "--")

    def _reset_to(self, tree: str, pathspecs: Sequence[str] = ()) -> set[str]:
        """What changes when both the index and the work tree are made to match `tree`."""
        return self._diff("--cached", tree, pathspecs=pathspecs) | self._diff(pathspecs=pathspecs)

    def _revision(self, word: str) -> str:
        """The object that a word names, or nothing."""
        if "..." in word:
            return self._line("merge-base", *(side or "HEAD" for side in word.split("...", 1)))
        return self._line("rev-parse", "--quiet", "--verify", "@{-1}" if word == "-" else word)

    def _branch(self, word: str) -> str:
        """Git also takes the name of a branch that exists only on a remote."""
        remote = ("for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{word}")
        return self._revision(word) or self._line(*remote)

    @cached_property
    def _empty_tree(self) -> str:
        return self._line("hash-object", "-t", "tree", "--stdin")

    @cached_property
    def _folder(self) -> str:
        """Where the command runs, from the top of the work tree."""
        return self._line("rev-parse", "--show-prefix")

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.top, self._folder, path))

    def _read(self, file: str) -> bytes:
        if stream := _STREAM.fullmatch(file):
            return self._process.peek(int(stream[1] or 0))
        path = self._absolute(file)
        return os.fsencode(self._process.run_beside(["cat", path]) or "") if os.path.isfile(path) else b""

    def _listed_in(self, file: str) -> list[str]:
        text = os.fsdecode(self._read(file))
        return list(filter(None, text.split("\0") if "\0" in text else map(_unquoted, text.splitlines())))

    def _pathspecs(self, words: list[str]) -> list[str]:
        return words + [it for file in self.command.values("--pathspec-from-file") for it in self._listed_in(file)]

    def _move_to(self, target: str) -> Changes:
        if self.command.has("-f", "--force", "--discard-changes"):
            return Changes(self._reset_to(target), from_commits=True)
        return Changes(self._diff(self._revision("HEAD") or self._empty_tree, target), from_commits=True)

    def _switch(self) -> Changes:
        if self.command.has("--orphan"):
            return self._move_to(self._empty_tree)
        target = self._branch(self.command.words[0]) if self.command.words else "HEAD"
        return self._move_to(target) if target else Changes()

    def _checkout(self) -> Changes:
        command = self.command
        if command.has("-p", "--patch"):  # it runs `git apply`, which gets its own preview
            return Changes()
        tree = self._branch(command.operands[0]) if command.operands else ""
        if not (pathspecs := self._pathspecs(command.words[1:] if tree else command.words)):
            return self._move_to(tree or "HEAD")
        keeps_others = [] if command.has("--no-overlay") or not tree else ["--diff-filter=a"]
        return Changes(self._diff(*keeps_others, *filter(None, [tree]), pathspecs=pathspecs))

    def _restore(self) -> Changes:
        command, staged = self.command, self.command.has("-S", "--staged")
        if command.has("-p", "--patch") or (staged and not command.has("-W", "--worktree")):
            return Changes()
        source = command.values("-s", "--source")[-1:] or ["HEAD"] * staged
        pathspecs = self._pathspecs(command.words)
        return Changes(self._diff(*source, pathspecs=pathspecs) if pathspecs else set())

    def _checkout_index(self) -> Changes:
        command = self.command
        if not command.has("-f", "--force") or command.has("--prefix", "--temp"):
            return Changes()
        files = self._listed_in("-") if command.has("--stdin") else ["."] if command.has("-a", "--all") else []
        return Changes(self._diff(pathspecs=files + command.words) if files or command.words else set())

    def _reset(self) -> Changes:
        [target, *_] = [*self.command.operands, "HEAD"]
        if self.command.has("--hard"):
            return Changes(self._reset_to(target), from_commits=True)
        if self.command.has("--merge", "--keep"):
            return Changes(self._diff("--cached", target), from_commits=True)
        return Changes()

    def _read_tree(self) -> Changes:
        command = self.command
        if not command.has("-u") or command.has("-n", "--dry-run"):
            return Changes()
        trees = command.words[-1:] or [self._empty_tree]
        if prefixes := command.values("--prefix"):
            return Changes({os.path.join(prefixes[-1], name) for name in self._diff(self._empty_tree, *trees)})
        return Changes(self._reset_to(*trees) if command.has("--reset") else self._diff("--cached", *trees))

    def _merge(self) -> Changes:
        command = self.command
        if command.has("--abort", "--continue", "--quit"):
            return Changes(self._diff("--cached") if command.has("--abort") else set(), from_commits=True)
        paths = self._reset_to("HEAD") if command.has("--autostash") else set()
        head = self._revision("HEAD") or self._empty_tree
        for other in filter(None, map(self._revision, command.words or ["@{upstream}"])):
            base = self._line("merge-base", head, other) or self._empty_tree
            paths |= self._diff(base, other) & self._diff(head, other)
        return Changes(paths, from_commits=True)

    def _pick(self) -> Changes:
        if self.command.has("--abort", "--skip"):
            return Changes(self._diff("--cached"), from_commits=True)
        commits = ["@{-1}" if word == "-" else word for word in self.command.words]
        of_a_merge = ["--diff-merges=first-parent"] * self.command.has("-m", "--mainline")
        return Changes(self._changed_by(*of_a_merge, *commits) if commits else set(), from_commits=True)

    def _rebase(self) -> Changes:
        command = self.command
        if command.has("--continue", "--skip", "--abort"):
            original = self._revision("rebase-merge/orig-head") or self._revision("rebase-apply/orig-head")
            if command.has("--abort"):
                return Changes(self._reset_to(original), from_commits=True)
            return Changes(self._changed_by(f"REBASE_HEAD..{original}"), from_commits=True)
        if command.has("--quit", "--edit-todo", "--show-current-patch"):
            return Changes()
        words = [self._empty_tree] * command.has("--root") + command.words or ["@{upstream}"]
        upstream, branch = self._revision(words[0]), self._revision([*words, "HEAD"][1])
        onto = self._revision(command.values("--onto")[-1]) if command.values("--onto") else upstream
        if command.has("--keep-base"):
            onto = self._line("merge-base", upstream, branch)
        paths = self._reset_to(branch)
        is_up_to_date = onto == upstream == self._line("merge-base", onto, branch)
        if not is_up_to_date or command.has("-i", "--interactive", "-f", "--force-rebase", "--no-ff", "--autosquash"):
            paths |= self._diff("HEAD", onto) | self._changed_by(f"{upstream}..{branch}")
        return Changes(paths, from_commits=True)

    @cached_property
    def _stash_pathspecs(self) -> list[str]:
        words = [] if self.command.operands[:1] == ["save"] else self.command.operands[1:] + self.command.after_dashes
        return self._pathspecs(words) or [":/"]

    def _stash(self) -> Changes:
        command = self.command
        if self.saves_a_stash:
            paths = self._reset_to("HEAD", self._stash_pathspecs)
            if command.has("-u", "--include-untracked", "-a", "--all"):
                paths |= self._cleaned("-d", *["-x"] * command.has("-a", "--all"), "--", *self._stash_pathspecs)
            return Changes(paths, from_commits=True)
        action, *names = command.operands
        if action not in ("pop", "apply", "branch"):
            return Changes()
        [name, *_] = [*names[action == "branch" :], "0"]
        entry = f"stash@{{{name}}}" if name.isdecimal() else name
        paths = self._diff(f"{entry}^", entry) | self._diff(self._empty_tree, f"{entry}^3")  # ^3 has the untracked
        return Changes(paths | (self._diff("HEAD", f"{entry}^") if action == "branch" else set()), from_commits=True)

    def _clean(self) -> Changes:
        command = self.command
        if command.has("-n", "--dry-run", "-i", "--interactive"):
            return Changes()
        flags = [option for option, _ in command.options if option in ("-d", "-x", "-X", "-f", "--force")]
        kept = [f"--exclude={pattern}" for pattern in command.values("-e", "--exclude")]
        return Changes(self._cleaned(*flags, *kept, "--", *command.words))

    def _cleaned(self, *arguments: str) -> set[str]:
        names = map(_unquoted, re.findall(r"(?m)^Would remove (.*)$", self._git("clean", "-n", *arguments) or ""))
        return {self._absolute(name) + "/" for name in names}

    def _apply(self) -> Changes:
        command = self.command
        only_reports = command.has("--check", "--stat", "--numstat", "--summary") and not command.has("--apply")
        if command.subcommand == "apply" and (only_reports or command.has("--cached")):
            return Changes()
        if command.has("--abort", "--skip", "--continue", "-r", "--resolved", "--quit", "--show-current-patch"):
            return Changes()  # the patches were previewed when this `git am` began
        options = [f"-p{depth}" for depth in command.values("-p")]
        options += [f"{name}={it}" for name, it in command.options if name in ("--directory", "--include", "--exclude")]
        options += ["--recount"] * command.has("--recount")
        from_the_top = ["-C", self.top] * (command.subcommand == "am")
        paths: set[str] = set()
        for patch in map(self._read, command.words or ["-"]):
            for direction in ([], ["-R"]):  # each direction lists only one of a renamed file's names
                counts = self._git(*from_the_top, "apply", "--numstat", "-z", *options, *direction, stdin=patch)
                paths |= {line.split("\t", 2)[-1] for line in (counts or "").split("\0") if line}
        return Changes(paths)

    def _rm(self) -> Changes:
        if self.command.has("--cached", "-n", "--dry-run") or not (pathspecs := self._pathspecs(self.command.words)):
            return Changes()
        return Changes(self._names("ls-files", "-z", "--full-name", "--", *pathspecs))

    def _mv(self) -> Changes:
        if self.command.has("-n", "--dry-run") or len(self.command.words) < 2:
            return Changes()
        *sources, target = map(self._absolute, self.command.words)
        targets = [os.path.join(target, os.path.basename(it)) if os.path.isdir(target) else target for it in sources]
        return Changes({f"{source}/" for source in sources} | set(targets))

    def _worktree(self) -> Changes:
        words = self.command.words
        trees = [self._absolute(word) for word in words[1:]] if words[:1] == ["remove"] else []
        git_folders = (
            self._line("-C", it, "rev-parse", "--absolute-git-dir") for it in trees if os.path.isfile(f"{it}/.git")
        )
        return Changes({f"{folder}/" for folder in (*trees, *git_folders) if folder})

    def _sparse_checkout(self) -> Changes:
        """Git leaves in place a file that it can't remove, and says so, so no path is a reason to refuse."""
        return Changes(from_commits=self.command.words[:1] in (["init"], ["set"], ["add"], ["reapply"], ["disable"]))

    def _push(self) -> Changes:
        if not self.command.has("-u", "--set-upstream") or self.command.has("-n", "--dry-run"):
            return Changes()
        return Changes({self._absolute(self._line("rev-parse", "--git-path", "config"))})


PREVIEWS: dict[str, Callable[[Preview], Changes]] = {
    "am": Preview._apply,
    "apply": Preview._apply,
    "checkout": Preview._checkout,
    "checkout-index": Preview._checkout_index,
    "cherry-pick": Preview._pick,
    "clean": Preview._clean,
    "merge": Preview._merge,
    "mv": Preview._mv,
    "push": Preview._push,
    "read-tree": Preview._read_tree,
    "rebase": Preview._rebase,
    "reset": Preview._reset,
    "restore": Preview._restore,
    "revert": Preview._pick,
    "rm": Preview._rm,
    "sparse-checkout": Preview._sparse_checkout,
    "stash": Preview._stash,
    "switch": Preview._switch,
    "worktree": Preview._worktree,
}
"""By subcommand. `pull`, `bisect`, `submodule` and aliases start one of these as a process of its own."""


def _unquoted(name: str) -> str:
    """Git puts a name that has unusual characters in quotes, with C's escapes."""
    return os.fsdecode(codecs.escape_decode(os.fsencode(name[1:-1]))[0]) if name.startswith('"') else name
