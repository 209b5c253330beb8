"""Tells a scratch repository, which a tool or a test has made for itself, from one that holds the user's work."""

import re
import time
from functools import cached_property
from posixpath import dirname, join

from barry.policy.disk import Disk
from barry.policy.hosts import local_path
from barry.policy.patterns import PathRules, places_of
from barry.policy.shell import CommandRun
from barry.policy.shell.repositories import Repository, find_repository, repository_at, settings_of
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import Policy, Rule
from barry.system.paths import is_within

_TOOLS_FOLDERS = """
    ~/.cache ~/Library/Caches ~/.npm ~/.pub-cache ~/.bundle ~/.cocoapods ~/.gradle **/node_modules **/git/checkouts
    **/git-v*/checkouts **/pkg/mod/cache **/bundler/gems **/_deps/*-src **/.build/checkouts **/.terraform/modules
    **/.venv/src **/.tox **/.nox
"""
"""Where package managers and build tools keep their own checkouts, from one session to the next."""
_REDIRECTS = re.compile(r"remote\.|url\.|branch\.|include|core\.worktree", re.IGNORECASE)
_HIDES_REMOTES = re.compile(r"url\.|include")
_REMOTE_URL = re.compile(r"remote\.(.+)\.(?:push)?url")
_NAMES_DEFAULT_REMOTE = re.compile(r"remote\.pushdefault|branch\..+\.(?:push)?remote")


class SessionFolders:
    """A session's policy with its own folders, and those in which a repository may be a scratch one."""

    def __init__(self, policy: Policy, disk: Disk) -> None:
        self.policy, self._places, self._disk = policy, places_of(policy), disk
        self._started = policy.started or time.time()
        self.workspace = disk.resolve(policy.workspace)
        self.git_folders = [disk.resolve(it) for it in policy.places.get("git") or [f"{policy.workspace}/.git"]]

    @cached_property
    def _temporary(self) -> PathRules:
        return PathRules([Rule("${tmp}")], self._places, self._disk, permits=True)

    @cached_property
    def _of_tools(self) -> PathRules:
        return PathRules([*map(Rule, _TOOLS_FOLDERS.split())], self._places, self._disk, permits=True)

    def is_scratch(self, repository: Repository, disk: Disk) -> bool:
        """One that doesn't exist yet is judged by its place alone."""
        top, git_folder = repository
        if is_within(self.workspace, top) or any(is_within(git_folder, own) for own in self.git_folders):
            return False
        # A workspace may itself lie in a tool's folder, and then so do the projects beside and inside it.
        is_a_tools = all(self._of_tools.matching(path, disk) for path in repository)
        if is_a_tools and not self._of_tools.matching(self.workspace, disk):
            return True
        return all(self._may_hold_scratch(path, disk) for path in repository) and self._is_new(git_folder, disk)

    def _may_hold_scratch(self, path: str, disk: Disk) -> bool:
        if is_within(path, self.workspace):  # in a workspace that is no repository, a clone is the project itself
            return disk.exists(self.git_folders[0])
        return bool(self._temporary.matching(path, disk) or self._of_tools.matching(path, disk))

    def _is_new(self, git_folder: str, disk: Disk) -> bool:
        """Some of what `git init` makes is never touched again, so the oldest entry tells the repository's age."""
        if (entries := disk.entries(git_folder)) is None:
            return False
        times = (disk.changed_at(f"{git_folder}/{entry.name}") for entry in entries)
        return all(changed is None or changed >= self._started for changed in times)

    def git_works_on_scratch(self, run: CommandRun, disk: Disk, *, makes_repositories: bool) -> bool | None:
        """None if that depends on a repository that the same call may make first."""
        parsed = run.parsed
        if not parsed or run.remote:
            return False
        if any(role == "git-setting" and _REDIRECTS.match(value) for role, value in parsed.values):
            return False
        folders = [join(run.cwd, it) for name in ("--git-dir", "--work-tree") for it in parsed.options.get(name, ())]
        if "--work-tree" not in parsed.options or "--git-dir" not in parsed.options:
            folders.append(run.cwd)
        folders += (join(run.cwd, value) for role, value in parsed.values if role == "git-folder")
        if any(UNKNOWN in folder for folder in folders):
            return None if makes_repositories else False
        sends = "sends" in parsed.marks
        repositories = [find_repository(folder, disk) for folder in folders]
        if repositories[0] and all(it and self.is_scratch(it, disk) for it in repositories):
            return self._pushes_to_scratch(run, repositories[0], disk) if sends else True
        if not makes_repositories or any(it and disk.exists(at) for it, at in zip(repositories, folders, strict=True)):
            return False
        if not all(self.is_scratch(Repository(top, f"{top}/.git"), disk) for top in map(disk.resolve, folders)):
            return False
        if sends:
            return False if ":" in "".join(parsed.operands[:1]).removeprefix("file:") else None
        return None if any(repositories) else True

    def _pushes_to_scratch(self, run: CommandRun, repository: Repository, disk: Disk) -> bool:
        assert run.parsed
        settings = settings_of(repository, disk)
        if run.parsed.subcommands != ["push"] or any(_HIDES_REMOTES.match(name) for name, _ in settings):
            return False
        urls = _remote_urls(settings)
        defaults = [*urls, *(value for name, value in settings if _NAMES_DEFAULT_REMOTE.fullmatch(name))]
        remotes = run.parsed.operands[:1] or run.parsed.options.get("--repo") or defaults
        own = self._own_remotes(disk)
        for url in (url for remote in remotes for url in urls.get(remote, [remote])):
            target = _repository_at_url(url, repository.top, disk)
            if not target or target.git_folder in own or not self.is_scratch(target, disk):
                return False
        return bool(remotes)

    def _own_remotes(self, disk: Disk) -> set[str]:
        """The git folders of the workspace's remotes that are on this machine."""
        if not (own := find_repository(self.workspace, disk)):
            return set()
        urls = [url for urls in _remote_urls(settings_of(own, disk)).values() for url in urls]
        tops = (own.top, dirname(own.git_folder))
        return {it.git_folder for url in urls for top in tops if (it := _repository_at_url(url, top, disk))}


def _remote_urls(settings: list[tuple[str, str]]) -> dict[str, list[str]]:
    urls: dict[str, list[str]] = {}
    for name, value in settings:
        if match := _REMOTE_URL.fullmatch(name):
            urls.setdefault(match[1], []).append(value)
    return urls


def _repository_at_url(url: str, start: str, disk: Disk) -> Repository | None:
    """None for a remote that isn't a folder of this machine."""
    path = local_path(url) or url
    if UNKNOWN in path or ":" in path.partition("/")[0]:
        return None
    found = (repository_at(disk.resolve(join(start, path.rstrip("/") + ending)), disk) for ending in ("", ".git"))
    return next(filter(None, found), None)
