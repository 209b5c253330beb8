"""The file guard: one bound's `files` rules against the paths that a call touches."""

import posixpath
import sys
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from barry.policy.dependencies import is_in_dependency
from barry.policy.disk import UNLISTED, Disk
from barry.policy.findings import finding, quote
from barry.policy.git_settings import is_config_file
from barry.policy.globs import includes_file, includes_folder
from barry.policy.guards import Effects, Guard, Target
from barry.policy.hosts import local_path
from barry.policy.patterns import PathRules, Places, git_folders_of, searched_folders
from barry.policy.secrets.formats import format_of
from barry.policy.secrets.guard import file_patterns, is_a_file_with_a_secret, is_shown_with_stand_ins
from barry.policy.shell.unknown import ELLIPSIS
from barry.protocol.policy import SELF_BOUND, Bound, Field, FileUse, Finding, NameFilter, Rule

_VERBS = {"read": "reads", "write": "writes", "mention": "names"}
_OWN_CWD = ("/proc/self/cwd", "/proc/thread-self/cwd")


def absolute(path: str, *, cwd: str, home: str) -> str:
    """Expands `file://` and `~`, and starts a relative path from `cwd`."""
    if path.startswith("/"):
        return path
    path = local_path(path) or path
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return posixpath.join(cwd, path)


def normalise(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


def locate(use: FileUse, *, cwd: str, home: str, disk: Disk, is_guess: bool = False) -> Target:
    disk.spend(len(use.path) // 64)
    joined = absolute(use.path.partition("\0")[0], cwd=cwd, home=home)
    written = normalise(joined)
    if written.startswith(_OWN_CWD):  # resolving it here would give the daemon's working directory
        joined = written = normalise(cwd + written.partition("/cwd")[2])
    real = disk.resolve(written)
    paths: tuple[str, ...] = (written,) if real == written else (written, real)
    # The kernel follows a link before `..`, while some programs cancel the two, as `normalise` does.
    if ".." in joined and (kernel_path := disk.resolve(joined)) not in paths:
        paths = (*paths, kernel_path)
    return Target(use, paths, joined.startswith(cwd.rstrip("/") + "/…/"), is_guess)


class FileGuard(Guard):
    keys = ("files",)

    @classmethod
    def applies_to(cls, bound: Bound) -> bool:
        return super().applies_to(bound) or bool(file_patterns(bound))

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        def path_rules(field: Field, *, permits: bool = False) -> PathRules | None:
            return PathRules(bound.rules[field], places, disk, permits=permits) if field in bound.rules else None

        super().__init__(bound, places, disk)
        self._places = places
        self._workspaces = [form for folder in searched_folders(places) for form in (folder, disk.resolve(folder))]
        self._except = path_rules("files.except", permits=True)
        self._excepts_public = "files.exceptPublic" in bound.rules
        git_folders = git_folders_of(places) if "files.exceptGitSettings" in bound.rules else ()
        self._excepted_git_folders = [form for folder in git_folders for form in (folder, disk.resolve(folder))]
        self._writable = path_rules("files.writable", permits=True)
        fields: tuple[Field, ...] = ("files.deny", "files.denyWrite")
        self._write_rules = [(field, rules) for field in fields if (rules := path_rules(field))]
        self._read_rules = [entry for entry in self._write_rules if entry[0] == "files.deny"]
        self._if_secret = PathRules(patterns, places, disk) if (patterns := file_patterns(bound)) else None

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for target in effects.files:
            if objection := self._judge_target(target, effects, disk):
                yield objection

    def _judge_target(self, target: Target, effects: Effects, disk: Disk) -> Finding | None:
        use, written = target.use, target.paths[0]
        for path in target.paths:
            if (objection := self._denying_rule(path, target, disk)) and not self._has_stand_ins(target, effects, disk):
                through = "" if path == written else f", which leads to {quote(path)}"
                return finding(self.bound, *objection, f"the call {_VERBS[use.access]} {quote(written)}{through}")
        if UNLISTED in written and use.access != "mention":
            folder = written.partition(UNLISTED)[0].rstrip("/")
            target = Target(FileUse(folder, use.access, NameFilter()), (folder,), is_guess=True)
        # The user didn't choose Barry's own bound, so it denies only calls that are sure to touch Barry's files.
        if target.use.contents is None or (target.is_guess and self.bound.name == SELF_BOUND):
            return None
        sandboxed = effects.sandboxed and self.bound.sandbox != "off"
        masked = sandboxed and use.access != "write" and self._is_masked(target)
        if masked and (self._excepts_public or self.bound.name == SELF_BOUND):
            return None
        return self._judge_contents(target, target.use.contents, disk, masked=masked)

    def _has_stand_ins(self, target: Target, effects: Effects, disk: Disk) -> bool:
        """A call with no tool is Barry's own question, about a file that it would read from outside the sandbox."""
        is_inside = effects.sandboxed and effects.tool is not None and self.bound.sandbox != "off"
        if "secrets.standIn" not in self.bound.rules or not is_inside:
            return False
        if target.use.access == "write":
            is_safe = self._holds_nothing(target, disk) or (
                _spares_what_exists(target, effects)
                and is_shown_with_stand_ins(target.paths, effects.session.policy, disk)
            )
            return is_safe and self._is_filled_from_an_example(target, effects, disk)
        return is_shown_with_stand_ins(target.paths, effects.session.policy, disk) or self._holds_nothing(target, disk)

    def _holds_nothing(self, target: Target, disk: Disk) -> bool:
        """As in `[ -f .env ] && . ./.env`. If the call fills that file first, the sandbox masks it in the workspace."""
        path = target.paths[-1]
        is_watched = sys.platform == "linux" and any(_is_under(path, top) for top in self._workspaces)
        is_known = not (target.has_unknown_folder or target.is_guess or ELLIPSIS in path)
        is_empty = not disk.exists(path) or (not disk.is_folder(path) and disk.text(path) == "")
        return is_watched and is_known and is_empty and bool(format_of(path))

    def _is_filled_from_an_example(self, target: Target, effects: Effects, disk: Disk) -> bool:
        """As by `cp .env.example .env`. Other ways to make an env file may leave a stand-in in it for good."""
        if any(target.paths[0] in script.written_again for script in effects.scripts):
            return False
        for run in (run for script in effects.scripts for run in script.runs):
            if run.parsed and run.parsed.program == "cp" and len(run.parsed.operands) == 2:
                source, copy = (normalise(posixpath.join(run.cwd, it)) for it in run.parsed.operands)
                if copy == target.paths[0] and self._except and self._except.matching(disk.resolve(source), disk):
                    return True
        return False

    def _is_masked(self, target: Target) -> bool:
        """Whether a sandbox masks the denied files here. It applies a floating pattern only in the workspace."""
        if not any(rules.floats for _, rules in self._read_rules):
            return True
        return all(any(path == top or _is_under(path, top) for top in self._workspaces) for path in target.paths)

    def _denying_rule(self, path: str, target: Target, disk: Disk) -> tuple[Field, Rule | None] | None:
        writes = target.use.access == "write"
        is_inert = target.use.sets_inert_git_setting and any(
            is_config_file(path, it) for it in self._excepted_git_folders
        )
        for field, rules in self._write_rules if writes and not is_inert else self._read_rules:
            if (rule := rules.matching(path, disk)) and not self._is_excepted(path, disk):
                return field, rule
        rule = self._if_secret.matching(path, disk) if self._if_secret else None
        if rule and not self._is_excepted(path, disk) and is_a_file_with_a_secret(path, rule, self._places, disk):
            return "secrets.standIn", rule
        if writes and self._writable and not self._writable.matching(path, disk):
            could_be_inside = target.has_unknown_folder and self.bound.rules["files.writable"]
            return None if could_be_inside else ("files.writable", None)
        return None

    def _is_excepted(self, path: str, disk: Disk) -> bool:
        if self._excepts_public and is_in_dependency(path, self._workspaces, disk):
            return True
        return bool(self._except and self._except.matching(path, disk))

    def _judge_contents(self, target: Target, names: NameFilter, disk: Disk, *, masked: bool) -> Finding | None:
        """`masked`: a sandbox hides the denied files here, except those that git tracks."""
        use = target.use
        writes = use.access == "write"
        for folder in target.paths:
            for field, rules in self._write_rules if writes else self._read_rules:
                candidates = self._candidates(folder, rules, names, use.follows_links, disk)
                denied_paths = self._denied_paths(candidates, rules, disk)
                if masked or names.tracked_only:
                    # Git can also name the files in a folder that can't be listed.
                    listable = [path.removesuffix(f"/{UNLISTED}") for path in denied_paths]
                    denied_paths = self._denied_paths(disk.index(listable, with_filtered=not masked), rules, disk)
                if names.changed_only or (self._excepts_public and (writes or names.tracked_only)):
                    denied_paths = _uncommitted(list(denied_paths), disk)
                if names.skips_ignored:
                    found = list(denied_paths)
                    denied_paths = filterfalse(disk.ignored(found).__contains__, found)
                if path := next(denied_paths, None):
                    return finding(self.bound, field, rules.matching(path, disk), _describe_folder(use, folder, path))
        return None

    def _denied_paths(self, paths: Iterable[str], rules: PathRules, disk: Disk) -> Iterator[str]:
        for path in paths:
            disk.spend()
            if (rules.matching(path, disk) or path.endswith(UNLISTED)) and not self._is_excepted(path, disk):
                yield path

    def _candidates(
        self, folder: str, rules: PathRules, names: NameFilter, follows_links: bool, disk: Disk
    ) -> Iterator[str]:
        """The files under `folder` that `rules` might cover. Anchored rules need only their roots searched."""
        if not (disk.is_folder(folder) or disk.is_inaccessible(folder)):
            if names == NameFilter() and not disk.exists(folder):  # the call may create the folder before using it
                disk.spend(len(rules.roots) // 10)
                yield from (root for root in rules.roots if _is_under(root, folder))
            return
        disk.spend(len(rules.roots) // 10)
        # Every policy has Barry's own bound, so that bound must not make every `rm -r` walk a whole folder.
        floats = (rules.floats or follows_links) and self.bound.name != SELF_BOUND
        if floats or any(root == folder or _is_under(folder, root) for root in rules.roots):
            yield from _walk(folder, names, follows_links, disk)
            return
        for root in rules.roots:
            if not _is_under(root, folder) or not (disk.exists(root) or disk.is_inaccessible(root)):
                continue
            *parents, name = root[len(folder) :].strip("/").split("/")
            if disk.is_folder(root):
                if all(includes_folder(part, names) for part in (*parents, name)):
                    yield from _walk(root, names, follows_links, disk)
            elif all(includes_folder(part, names) for part in parents) and includes_file(name, names):
                yield root


def _spares_what_exists(target: Target, effects: Effects) -> bool:
    """As `[ -f .env ] || cp …` and `cp -n` do. Should the call write all the same, it meets a read-only mount."""
    commands = [run.parsed for script in effects.scripts for run in script.runs if run.parsed]
    tested = (word for it in commands if it.program in ("[", "[[", "test") for word in it.argv)
    is_tested = posixpath.basename(target.paths[0]) in map(posixpath.basename, tested)
    return is_tested or any(it.program == "cp" and "-n" in it.options for it in commands)


def _uncommitted(paths: list[str], disk: Disk) -> Iterator[str]:
    blobs = disk.index(paths, with_filtered=True)
    return (path for path in paths if not (path in blobs and blobs[path].is_content_of(path)))


def _walk(top: str, names: NameFilter, follows_links: bool, disk: Disk) -> Iterator[str]:
    pending, seen = [top], {top}
    while pending:
        folder = pending.pop().rstrip("/")
        if (entries := disk.entries(folder or "/")) is None:
            yield f"{folder}/{UNLISTED}"
            continue
        disk.spend(len(entries) * (len(names.only) + len(names.skip) + len(names.skip_folders)) // 4)
        for name, is_folder, is_link in entries:
            path = f"{folder}/{name}"
            leads_to = disk.resolve(path) if is_link and follows_links else path
            if not (is_folder or (leads_to != path and disk.is_folder(leads_to))):
                if includes_file(name, names):
                    yield from dict.fromkeys((path, leads_to))
            elif leads_to not in seen and includes_folder(name, names):
                seen.add(leads_to)
                pending.append(leads_to)


def _is_under(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip("/") + "/") and path != folder


def _describe_folder(use: FileUse, folder: str, path: str) -> str:
    if path.endswith(UNLISTED):
        unlisted = quote(posixpath.dirname(path))
        return f"the call covers {unlisted}, which can't be listed and may hold such a file; leave that folder out"
    inside = quote(path.removeprefix(folder.rstrip("/") + "/"))
    if use.access == "write":
        return f"the call changes all of {quote(folder)}, including {inside}"
    return (
        f"the call reads all of {quote(folder)}, including {inside}; narrow it to a subfolder or to some "
        "files, as in `grep -r --include='*.py'`"
    )
