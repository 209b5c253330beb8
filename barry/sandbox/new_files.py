"""Finds the write-protected files that have appeared during a session.

A mount can protect only a path that exists, so a script can create a missing `.claude/settings.json`, whose hooks a
later session would run.
"""

import filecmp
import glob
import json
import os
import stat
import sys
import time
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.home import Home
from barry.policy.disk import Disk
from barry.policy.git_settings import is_inert_config
from barry.policy.patterns import git_folders_of, places_of, working_folders
from barry.policy.tracked import Blob, environment_for_git, run_git
from barry.protocol.messages import Refusal
from barry.protocol.policy import SELF_BOUND, Bound, Field, Policy
from barry.sandbox.rights import Right, Rights, for_the_sandbox, harness_bound
from barry.sandbox.search import candidates
from barry.system.paths import ancestors, is_within
from barry.system.repositories import repository_root

_KEPT_RULES: tuple[Field, ...] = ("files.denyWrite", "files.except", "files.exceptPublic")
_HARNESS_PLACES = ("claude", "codex", "pi")
# What the harnesses write in their own folders as they first start, or when the user picks a model or a theme.
_HARNESS_MADE = ("plugins", "bin", "npm", "git", "trust.json", ".claude.json")
_PREFERENCES = frozenset(
    """
    $schema theme model effortLevel model_reasoning_effort defaultModel defaultProvider defaultThinkingLevel
    lastChangelogVersion tui notice projects
    """.split()
)
_OPENCODE_CODE = ("plugin", "plugins", "tool", "tools", "opencode.json", "opencode.jsonc", "config.json")
_LARGEST_SETTINGS = 1 << 20
_CLOCK_TICK_NS = 20_000_000


class NewProtectedFiles:
    def __init__(self, policy: Policy, sandbox_needs: SandboxNeeds, searched: Iterable[str] | None) -> None:
        """Notes what exists now, so it must be made before the session starts anything.

        `searched` has the candidates that a sandbox's scan has just found, which include all of this class's.
        """
        rights = Rights(policy, SandboxNeeds(), Disk(sys.maxsize))
        are_closed = [it for it in sandbox_needs.loaded if rights.to(os.path.dirname(it)) < Right.WRITE]
        bounds = (*_write_rules(policy), harness_bound(SandboxNeeds(loaded=tuple(are_closed))))
        self._policy = replace(policy, bounds=bounds, places=policy.places | {"checkouts": ()})
        self._protection = Rights(self._policy, SandboxNeeds(), Disk(sys.maxsize))
        own_bound = tuple(bound for bound in self._policy.bounds if bound.name == SELF_BOUND)
        self._own_protection = Rights(replace(self._policy, bounds=own_bound), SandboxNeeds(), Disk(sys.maxsize))
        self._sandbox = Rights(policy, sandbox_needs, Disk(sys.maxsize)) if policy.sandboxed else None
        self._harness_folders = [folder for place in _HARNESS_PLACES for folder in policy.places.get(place, ())]
        self._opencode_folders = [f"{folder}/opencode" for folder in policy.places.get("xdg-config", ())]
        self._git_environment = environment_for_git()
        self._began = time.time_ns() - _CLOCK_TICK_NS
        self._existing = set(filter(os.path.lexists, candidates(self._policy).paths if searched is None else searched))
        root = repository_root(Path(policy.workspace))
        self._commits_at_start = self._git(root, "rev-parse", "--all") if root else []

    def find(self) -> list[str]:
        """Files and links. One that git has brought from someone else's commit is left out, as is a harmless one."""
        new = filter(self._is_protected, sorted(candidates(self._policy).paths - self._existing))
        files = dict.fromkeys(file for path in new for file in self._files_at(path))
        return [path for path in files if not (self._is_harmless(path) or self._came_with_a_commit(path))]

    def _is_protected(self, path: str) -> bool:
        policy = self._policy
        tops = [*working_folders(places_of(policy)), *git_folders_of(policy.places)]
        tops += [*self._harness_folders, *self._opencode_folders]
        is_within_reach = any(is_within(path, top) for top in tops) and os.path.lexists(path)
        return is_within_reach and self._protection.left_by_denials(path) < Right.WRITE

    def _files_at(self, path: str) -> Iterator[str]:
        # Through a new link, the path may lead to a file that the user has had all along. The link is what is new.
        if link := next(filter(self._is_new_link, reversed(ancestors(path))), None):
            yield link
        elif self._sandbox and not self._could_be_made_in_the_sandbox(os.path.realpath(os.path.dirname(path))):
            return
        elif os.path.islink(path) or not os.path.isdir(path):
            yield path
        else:
            for folder, folders, files in os.walk(path):
                links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
                paths = (f"{folder}/{name}" for name in (*files, *links))
                yield from (it for it in paths if self._protection.left_by_denials(it) < Right.WRITE)

    def _could_be_made_in_the_sandbox(self, folder: str) -> bool:
        """If not, the user made the file from outside."""
        assert self._sandbox
        is_mounted = any(map(self._is_protected, self._existing.intersection((folder, *ancestors(folder)))))
        return not is_mounted and Right.WRITE in map(self._sandbox.to, (folder, *ancestors(folder)))

    def _is_new_link(self, path: str) -> bool:
        with suppress(OSError):
            return stat.S_ISLNK((status := os.lstat(path)).st_mode) and status.st_ctime_ns >= self._began
        return False

    def _is_harmless(self, path: str) -> bool:
        try:
            status, name = os.lstat(path), os.path.basename(path)
            if not stat.S_ISREG(status.st_mode):
                return not stat.S_ISLNK(status.st_mode) or self._is_made_by_a_harness(path)
            # A harness's own sandbox leaves empty files as its mount points.
            if not status.st_size or self._is_made_by_a_harness(path):
                return True
            content = Path(path).read_bytes() if status.st_size <= _LARGEST_SETTINGS else None
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        if any(is_within(path, folder) for folder in git_folders_of(self._policy.places)):
            return name.endswith(".sample") or (
                name.startswith("config") and bool(content and is_inert_config(content, path))
            )
        is_a_harnesss = os.path.dirname(path) in (*self._harness_folders, *self._opencode_folders)
        return is_a_harnesss and content is not None and _holds_only_preferences(name, content)

    def _is_made_by_a_harness(self, path: str) -> bool:
        def first_names_in(folders: list[str]) -> list[str]:
            return [path[len(folder) + 1 :].partition("/")[0] for folder in folders if is_within(path, folder)]

        in_opencodes = any(name not in _OPENCODE_CODE for name in first_names_in(self._opencode_folders))
        return in_opencodes or any(name in _HARNESS_MADE for name in first_names_in(self._harness_folders))

    def _came_with_a_commit(self, path: str) -> bool:
        """A script can commit too, so a file that configures a harness or Barry must come from a commit that the
        repository had at the start, or has fetched since. Any other may be the result of the session's own merge.
        """
        if not (root := repository_root(Path(path).parent)) or self._was_set_aside(path):
            return False
        name = f":(literal){os.path.relpath(path, root)}"
        staged = self._git(root, "ls-files", "--stage", "--", name)
        if not (staged and _has_content(path, Blob(root, staged[1]), self._git_environment)):
            return False
        if self._own_protection.left_by_denials(path) == Right.WRITE:
            return staged[1] in self._git(root, "ls-tree", "HEAD", "--", name)
        tips = [*self._commits_at_start, *self._fetched_commits(root)]
        search = ("log", "-1", "--format=%H", "--full-history", "-m", "--no-patch", f"--find-object={staged[1]}")
        return bool(tips and self._git(root, *search, "--ignore-missing", *dict.fromkeys(tips), "--", name))

    def _was_set_aside(self, path: str) -> bool:
        """An earlier session may have committed the file before it was set aside. The user has not moved it back."""
        folders = (Home(Path(it)).set_aside for it in self._policy.places.get("barry-home", ()))
        copies = (copy for it in folders for copy in it.glob(f"*/*-{glob.escape(os.path.basename(path))}"))
        with suppress(OSError):
            return any(filecmp.cmp(copy, path, shallow=False) for copy in copies)
        return False

    def _fetched_commits(self, root: Path) -> Iterator[str]:
        """The remote-tracking branches, less those that a push has moved."""
        log = self._git(root, "log", "--walk-reflogs", "--remotes", "--grep-reflog=^update by push", "--format=%H")
        pushed = set(log)
        return (it for it in self._git(root, "rev-parse", "--remotes") if it not in pushed)

    def _git(self, folder: Path, *arguments: str) -> list[str]:
        with suppress(Refusal):
            output = run_git(folder, self._git_environment, "-c", "log.showSignature=false", *arguments)
            return os.fsdecode(output or b"").split()
        return []


def _write_rules(policy: Policy) -> Iterator[Bound]:
    """Without a sandbox, a user's own rules don't apply to scripts, so they don't apply to what a script creates."""
    for bound in for_the_sandbox(policy).bounds:
        if policy.sandboxed or bound.name == SELF_BOUND or "files.exceptGitSettings" in bound.rules:
            yield replace(bound, rules={field: bound.rules[field] for field in _KEPT_RULES if field in bound.rules})


def _has_content(path: str, blob: Blob, environment: Mapping[str, str]) -> bool:
    return (
        os.fsencode(os.readlink(path)) == blob.content(environment)
        if os.path.islink(path)
        else blob.is_content_of(path)
    )


def _holds_only_preferences(name: str, content: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        settings = tomllib.loads(content.decode()) if name.endswith(".toml") else json.loads(content)
        return isinstance(settings, dict) and _PREFERENCES.issuperset(settings)
    return False
