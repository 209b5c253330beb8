"""Writes and renews the copies, with stand-ins, that a sandbox shows in place of env and credential files."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.policy.disk import Disk
from barry.policy.patterns import places_of, searched_folders
from barry.policy.secrets.formats import ENV_FILE, LARGEST_FILE, Format, format_of, may_hold_a_secret, secrets_in_file
from barry.policy.secrets.git_settings import secrets_in_git_config
from barry.policy.secrets.guard import marker_for
from barry.policy.tracked import read_index
from barry.protocol.policy import SELF_BOUND, Bound, Policy
from barry.sandbox.git.real_logins import restore_in_submodules
from barry.sandbox.moved_files import variable_for
from barry.sandbox.neighbours import neighbours_of
from barry.sandbox.rights import Right, Rights, for_the_sandbox
from barry.sandbox.watcher.late_masks import Cover, MaskPlan
from barry.secrets.stand_ins import StandIns
from barry.system.credential_variables import usual_path_of
from barry.system.paths import is_within
from barry.system.repositories import git_folders

_EXAMPLES = ("example", "sample", "template")


class SecretFiles:
    def __init__(
        self,
        policy: Policy,
        needs: SandboxNeeds,
        stand_ins: StandIns,
        folder: Path,
        environment: Mapping[str, str],
        *,
        has_mounts: bool,
    ) -> None:
        self._has_mounts, self._workspace = has_mounts, os.path.realpath(policy.workspace)
        self._policy, self._stand_ins, self._folder, self._environment = policy, stand_ins, folder, environment
        self._rights = Rights(policy, needs, Disk(sys.maxsize))
        self._other_rules = Rights(
            replace(policy, bounds=tuple(map(_without_secret_files, policy.bounds))), needs, Disk(sys.maxsize)
        )
        self._copies: dict[str, str] = {}
        self._markers: dict[str, str] = {}
        self._names: dict[str, str] = {}
        """For a file that is denied through a link, the link."""
        self._git_configs: dict[str, bool] = {}
        """Those that have a copy, and whether each is the session's own and not another project's."""
        self._serials = count()
        self.neighbours = neighbours_of(policy) if has_mounts else set()
        """Secrets in these folders go only to the hosts that the owner has given for their names."""
        self.unreadable: dict[str, str] = {}
        """The files that are masked because they can't be parsed, each with the cause."""

    def copy_of(self, path: str, link: str | None = None) -> str | None:
        """None if the denied file must be masked. Call `mark_shown` once the copy is in its place."""
        if link and (self._rights.to(path) != Right.NONE or not format_of(path)):
            self._names[path] = link
        if not (read := self._read(path)):
            return None
        format, text = read
        try:
            found = secrets_in_file(format, text, self._stand_ins.named)
        except ValueError as error:
            self._note_unreadable(path, str(error))
            return None
        if self.is_another_projects(path):
            return self._write_copy(path, os.fsencode(self._stand_ins.in_another_projects_text(text, found)))
        may_be_used = self._may_be_used(self._names.get(path, path), format)
        shown = self._stand_ins.in_text(text, found, may_be_used=may_be_used, login=format.login)
        return self._write_copy(path, os.fsencode(shown))

    def copy_of_git_config(self, path: str, may_be_covered: Callable[[str], bool], *, is_own: bool) -> str | None:
        """None if it has never held a secret. Git can't do without the file, so it is never masked."""
        text = (self._text_of(path) if self._stand_ins.is_on else None) or ""
        with suppress(ValueError):
            found = secrets_in_git_config(text)
            if path in self._git_configs or (found and may_be_covered(path)):
                self._git_configs[path] = is_own
                if is_own:
                    shown = self._stand_ins.in_text(text, found, may_be_used=True)
                else:
                    shown = self._stand_ins.in_another_projects_text(text, found)
                self._write_copy(path, os.fsencode(shown))
            else:
                for part in found:
                    self._stand_ins.note_for_masking(part.name, text[part.start : part.end])
        return self._copies[path] if path in self._git_configs else None

    def restore_submodules_logins(self) -> None:
        """For the session's end. A submodule with a relative URL has been cloned from one with a stand-in."""
        for path in (path for path, is_own in self._git_configs.items() if is_own):
            shown, real = (os.fsencode(self._text_of(it) or "") for it in (self._copies[path], path))
            with suppress(OSError, ValueError):
                restore_in_submodules(os.path.dirname(path), shown, real)

    def is_another_projects(self, path: str) -> bool:
        folder = os.path.dirname(self._names.get(path, path))
        return folder in self.neighbours and not is_within(self._workspace, folder)

    def _note_unreadable(self, path: str, cause: str) -> None:
        if not self.is_another_projects(path):
            self.unreadable[path] = cause

    def _may_be_used(self, path: str, format: Format) -> bool:
        if os.path.dirname(path) in self.neighbours:
            return False
        if self._is_in_workspace(path):
            return self._policy.trust.is_given
        return not format.login or format.login in self._policy.logins

    def mark_shown(self, path: str) -> None:
        """Tells the guards that the agent may read this file."""
        with suppress(OSError):
            if self._has_mounts:
                self._markers[path] = marker_for(path, os.lstat(path).st_ctime)
                (self._folder / self._markers[path]).touch()

    def mark_if_harmless(self, path: str, substitute: str | None) -> None:
        """For a tracked file, which is shown as git has it: through `substitute`, if it has been edited."""
        if (read := self._read(path)) and not may_hold_a_secret(
            path, self._text_of(substitute) if substitute else read[1]
        ):
            self.mark_shown(path)

    def cover_for(self, named: str, *, was_masked: bool) -> Cover:
        """What must cover a path that has just been made or changed."""
        path = os.path.realpath(named)
        if path in self._git_configs:
            self.copy_of_git_config(path, lambda _: True, is_own=self._git_configs[path])
            return Cover("cover", path, self._copies[path])
        if min(self._rights.to(path), self._rights.left_by_denials(named)) != Right.NONE and path not in self._names:
            return Cover("keep")
        if not os.path.exists(path):
            return Cover("keep")
        if not os.path.isfile(path):
            return Cover("cover", path, self._empty_folder()) if os.path.isdir(path) and was_masked else Cover("keep")
        marker = marker_for(path, os.lstat(path).st_ctime)
        if marker == self._markers.get(path) and path in self._copies:  # it is as it was at the launch
            return Cover("cover", path, self._copies[path], marker)
        if self._is_in_workspace(path):
            # Git writes a checkout's files before its index, so it isn't yet known whether this one is tracked.
            if any((folder / "index.lock").exists() for folder in git_folders(Path(path).parent)):
                return Cover("later")
            if cover := self._cover_for_tracked(path):
                return cover
            if not (was_masked or path in self._copies or self._may_hold_a_real_secret(named, self._text_of(path))):
                return Cover("keep", marker=marker)
        if copy := self.copy_of(path, named):
            return Cover("cover", path, copy, marker)
        return Cover("cover", path, self._mask())

    def _may_hold_a_real_secret(self, path: str, text: str | None) -> bool:
        """A copy of `.env` has only stand-ins, and a copy of its example only what the session can read already.

        A mask on such a file would keep the session from changing or deleting it again.
        """
        if text and (format := format_of(path)):
            examples = (f"{os.path.dirname(path)}/.env.{ending}" for ending in _EXAMPLES)
            known = "\n".join(self._text_of(it) or "" for it in examples if self._rights.to(it) != Right.NONE)
            stand_ins = {swap.stand_in for swap in self._stand_ins.swaps if swap.stand_in != swap.real}
            with suppress(ValueError):
                return not self._secrets_in(format, text) <= stand_ins | self._secrets_in(format, known)
        return may_hold_a_secret(path, text)

    def _secrets_in(self, format: Format, text: str) -> set[str]:
        """Raises `ValueError`."""
        return {text[it.start : it.end] for it in secrets_in_file(format, text, self._stand_ins.named)}

    def _cover_for_tracked(self, path: str) -> Cover | None:
        """A script may have edited the file, which is covered only if that would hide a new secret."""
        blob = read_index([path], self._environment, with_filtered=False).get(path)
        if not blob or self._rights.to(path, is_committed=True) == Right.NONE:
            return None
        if blob.is_content_of(path) or (committed := blob.content(self._environment)) is None:
            return Cover("keep")
        with suppress(ValueError):
            if (read := self._read(path)) and all(os.fsencode(it) in committed for it in self._secrets_in(*read)):
                return Cover("keep")
        return Cover("cover", path, self._write_copy(path, committed))

    def _read(self, path: str) -> tuple[Format, str] | None:
        usual_path = usual_path_of(self._names.get(path, path), self._policy.places, self._policy.user_home)
        if not (format := format_of(usual_path)) or self._other_rules.to(path) == Right.NONE:
            return None
        if not (self._has_mounts or variable_for(path, self._policy)):
            return None
        if (text := self._text_of(path)) is None:
            self._note_unreadable(path, "it can't be read, or is over the limit of 1 MiB")
            return None
        return format, text

    def _text_of(self, path: str) -> str | None:
        with suppress(OSError), open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(LARGEST_FILE + 1) or b""
            return os.fsdecode(content) if len(content) <= LARGEST_FILE else None
        return None

    def _is_in_workspace(self, path: str) -> bool:
        """A session that starts in the home folder doesn't make that folder's logins a repository's."""
        folders = (it for it in searched_folders(places_of(self._policy)) if not is_within(self._policy.user_home, it))
        return any(is_within(path, folder) for folder in folders) or not is_within(path, self._policy.user_home)

    def _write_copy(self, path: str, content: bytes) -> str:
        """In place, since the copy may be mounted already."""
        copy = self._copies.setdefault(path, str(self._folder / f"with-stand-ins-{next(self._serials)}"))
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            # With the padding, a reader never sees the end of the old content after the new.
            file.write(content.ljust(os.fstat(file.fileno()).st_size, b"\n"))
            file.truncate(len(content))
        return copy

    def _mask(self) -> str:
        if not (mask := self._folder / "mask").exists():
            mask.touch(0)
        return str(mask)

    def _empty_folder(self) -> str:
        (folder := self._folder / "empty").mkdir(exist_ok=True)
        return str(folder)


def _without_secret_files(bound: Bound) -> Bound:
    if "secrets.standIn" not in bound.rules:
        return bound
    return replace(
        bound, rules={it: rules for it, rules in bound.rules.items() if it not in ("files.deny", "secrets.standIn")}
    )


def plan_masks(policy: Policy, denied: list[str], socket: Path, since: float) -> MaskPlan | None:
    """None if only Barry's own bound denies files, since the sandbox hides Barry's home whole."""
    bounds = (bound for bound in for_the_sandbox(policy).bounds if bound.name != SELF_BOUND)
    if sys.platform != "linux" or not any("files.deny" in bound.rules for bound in bounds):
        return None
    trees = [os.path.realpath(folder) for folder in searched_folders(places_of(policy))]
    paths = [path for path in denied if not any(is_within(path, home) for home in policy.places.get("barry-home", ()))]
    folders = [os.path.realpath(os.path.join(policy.user_home, name)) for name in ("", ".ssh")]
    return MaskPlan(
        str(socket), trees, ENV_FILE + r"|\.npmrc|\.yarnrc|\.netrc|\.pypirc|auth\.json", paths, folders, since
    )
