"""Looks at this machine, as it is at launch, for what a session's sandbox must show, protect and hide."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from glob import glob
from itertools import count
from os.path import dirname
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.home import INSTALLATION
from barry.policy.disk import Disk
from barry.policy.git_settings import CONFIG_NAMES, is_config_file
from barry.policy.patterns import git_folders_of, places_of, searched_folders
from barry.policy.secrets.formats import format_of
from barry.policy.tracked import Blob, read_index
from barry.protocol.policy import SELF_BOUND, Policy
from barry.sandbox.certificates import CERTIFICATE_VARIABLES, SYSTEM_BUNDLE_COPY, system_bundle
from barry.sandbox.fixed_places import Means, admitted_sockets, covered_folders, make_missing_folders, needed_paths
from barry.sandbox.gnupg import GnupgCopy
from barry.sandbox.layout import Kind, MachineScan, Place
from barry.sandbox.neighbours import committed_among
from barry.sandbox.outside_sockets import outside_sockets
from barry.sandbox.rights import Right, Rights, for_the_sandbox, harness_bound
from barry.sandbox.search import candidates, candidates_in
from barry.sandbox.secret_files import SecretFiles
from barry.system.paths import ancestors, is_within

_CA_BUNDLE = re.compile(r"/(cacerts?|roots|ca-bundle|ca-certificates|tls-ca-bundle)\.(pem|crt)\Z")
_CA_FOLDERS = ("/etc/ssl/", "/etc/pki/", "/usr/lib/ssl/", "/usr/share/ca-certificates/", "/private/etc/ssl/")


class ScanResult(NamedTuple):
    machine: MachineScan
    masked: list[str]
    """The workspace's denied paths that can't be read."""
    tracked: list[str]
    """The workspace's denied files that git tracks, and so has to be able to read."""
    substitutes: dict[str, str]
    """For those of them that are covered by a copy of the index's version, the path of that copy."""
    locked: list[str]
    """Those of them whose committed content is denied too. The git watcher keeps their copies unreadable."""
    sockets: list[str]
    """The sockets of outside programs that the session may dial: ssh-agent's, allowed ones, and the workspace's."""
    may_write_tmp: bool
    with_stand_ins: list[str]
    """The denied files that are covered by a copy with stand-ins, less those of other projects."""
    edited: list[str]
    """The tracked files whose uncommitted edits are hidden."""
    watched: list[str]
    """The denied paths, and those that a rule names in full, whose masks must keep up with the disk."""
    searched: set[str]
    """Each path at which a pattern may begin to match."""
    to_ignore: list[str]
    """The copies with stand-ins that git could add to a commit."""


def scan_machine(
    policy: Policy,
    sandbox_needs: SandboxNeeds,
    environment: Mapping[str, str],
    folder: Path,
    gnupg: GnupgCopy | None,
    secret_files: SecretFiles,
    means: Means,
    git_configs: Iterable[str] = (),
) -> ScanResult:
    """`folder` is the session's own, and receives the substitutes. `git_configs` are the files that git reads."""
    scanner = _Scanner(for_the_sandbox(policy), sandbox_needs, environment, folder, gnupg, secret_files, means)
    return scanner.scan(git_configs)


class _Scanner:
    def __init__(
        self,
        policy: Policy,
        sandbox_needs: SandboxNeeds,
        environment: Mapping[str, str],
        folder: Path,
        gnupg: GnupgCopy | None,
        secret_files: SecretFiles,
        means: Means,
    ) -> None:
        self._means, self._gnupg, self._secret_files = means, gnupg, secret_files
        self._disk = Disk(sys.maxsize)
        self._second_paths = self._disk.second_paths
        self._policy, self._sandbox_needs, self._environment, self._folder = policy, sandbox_needs, environment, folder
        self._rights = Rights(policy, sandbox_needs, self._disk, remembers=True)
        self._places: dict[str, Place] = {}
        self._links: dict[str, str] = {}
        self._serials = count()
        self._denied_through: dict[str, str] = {}
        """By a file's real path, the link that a rule denies."""
        self._in_index: set[str] = set()
        self._edited: list[str] = []
        self._to_ignore: list[str] = []

    def scan(self, git_configs: Iterable[str]) -> ScanResult:
        searched = replace(self._policy, bounds=(*self._policy.bounds, harness_bound(self._sandbox_needs)))
        covered, matches = covered_folders(self._policy, self._environment, self._means), candidates(searched)
        make_missing_folders(self._policy, self._sandbox_needs, self._environment, self._rights)
        for path in filter(os.path.exists, ("/", *matches.paths, *self._sandbox_needs.logins)):
            # A folder that a rule opens by name is shown even inside a covered folder.
            self._note(path, needed=self._rights.to(path) == Right.WRITE > self._rights.to(dirname(path)))
        for path in needed_paths(self._policy, self._sandbox_needs, self._environment, covered):
            self._note(path, needed=True)
            self._note_links(path)
        self._note_neighbours()
        self._mask_unlisted(matches.unlisted)
        self._note_second_paths(covered)
        self._show_ca_bundles()
        tracked = self._show_tracked()
        substitutes = {path: substitute for path in tracked if (substitute := self._places[path].substitute)}
        locked = [path for path in substitutes if self._rights.to(path, is_committed=True) == Right.NONE]
        self._show_git_configs(git_configs, matches.paths)
        watched = [path for path, place in self._places.items() if place.right == Right.NONE or place.substitute]
        watched += [path for path in matches.paths if self._may_be_denied_if_made(path)] + list(
            self._denied_through.values()
        )
        with_stand_ins = self._show_with_stand_ins()
        for path in set(tracked).difference(locked):
            self._secret_files.mark_if_harmless(path, substitutes.get(path))
        masked = self._denied_in_workspace()
        sockets = self._reachable_sockets()
        self._show_barry()
        self._copy_in()
        self._copy_system_bundle()
        self._replace_gnupg_home()
        temporary = map(os.path.realpath, (self._environment.get("TMPDIR") or "/tmp", "/tmp"))
        may_write_tmp = all(self._rights.to(folder) == Right.WRITE for folder in temporary)
        machine = MachineScan(self._places, covered, self._links)
        return ScanResult(
            machine,
            masked,
            tracked,
            substitutes,
            locked,
            sockets,
            may_write_tmp,
            with_stand_ins,
            self._edited,
            watched,
            matches.paths,
            self._to_ignore,
        )

    def _note(self, path: str, *, needed: bool = False) -> None:
        """A link passes a denial on to its target, but never a permission."""
        real = self._disk.resolve(path)
        if f"{real}/".startswith(("/dev/", "/proc/")):
            return
        try:
            known = self._places.get(real) or Place(self._rights.to(real), stat.S_ISDIR(os.stat(real).st_mode))
        except OSError:
            return
        right = min(known.right, self._rights.left_by_denials(path))
        if right == Right.NONE < known.right or (right == Right.NONE and real != path and not format_of(real)):
            self._denied_through[real] = path
        self._places[real] = known._replace(right=right, needed=known.needed or needed)

    def _note_neighbours(self) -> None:
        found = candidates_in(self._secret_files.neighbours, self._policy)
        denied = {path for path in found if self._rights.to(path) == Right.NONE}
        committed = committed_among(denied, self._environment)
        for path in denied:
            if path not in committed or self._rights.to(path, is_committed=True) == Right.NONE:
                self._note(path)

    def _note_second_paths(self, covered: dict[str, Kind]) -> None:
        """A second mount passes a denial on, as a link does. One of the whole root, as on WSL, is hidden whole."""
        if not self._second_paths.origins:
            return
        for folder, kind in list(covered.items()):
            covered |= {it: kind for it in self._second_paths.of(folder) if os.path.isdir(it)}
        for root in self._second_paths.of("/") if sys.platform == "linux" else ():
            if not is_within(self._policy.workspace, root):
                covered[root] = "hidden"
        seconds = [second for path in self._places for second in self._second_paths.of(path)]
        for path in (*self._second_paths.origins, *seconds):
            is_hidden = any(covered.get(folder) == "hidden" for folder in (path, *ancestors(path)))
            if not is_hidden and self._rights.left_by_denials(path) < Right.WRITE:
                self._note(path)

    def _note_links(self, path: str) -> None:
        """fnm and NixOS put programs on the PATH through links in /run."""
        for step in (path, *ancestors(path)):
            if os.path.islink(step):
                folder = os.path.realpath(dirname(step))
                if (link := os.path.join(folder, os.path.basename(step))) not in self._links:
                    self._links[link] = os.readlink(link)
                    self._note_links(os.path.join(folder, self._links[link]))

    def _mask_unlisted(self, folders: Iterable[str]) -> None:
        """A folder that can't be listed may hold a denied file, which a script could open by name or after `chmod`."""
        if any("files.deny" in bound.rules for bound in self._policy.bounds if bound.name != SELF_BOUND):
            for folder in map(os.path.realpath, folders):
                with suppress(OSError):
                    if os.stat(folder).st_uid == os.getuid() or os.access(folder, os.X_OK):
                        self._places[folder] = Place(Right.NONE, is_folder=True)

    def _show_ca_bundles(self) -> None:
        """`*.pem` is meant for keys, and without the bundles nothing could check a certificate."""
        named = {os.path.realpath(path) for path in map(self._environment.get, CERTIFICATE_VARIABLES) if path}
        for path, place in self._places.items():
            is_a_bundle = path in named or _CA_BUNDLE.search(path) or path.startswith(_CA_FOLDERS)
            is_a_bundle = is_a_bundle or (path.endswith(".pem") and dirname(path) in self._secret_files.neighbours)
            if is_a_bundle and place.right == Right.NONE and os.path.isfile(path):
                with suppress(OSError):
                    content = Path(path).read_bytes()
                    if b"BEGIN CERTIFICATE" in content and b"PRIVATE KEY" not in content:
                        # With its folder's rights it needs no mount, so its package can still be upgraded.
                        self._places[path] = place._replace(right=self._rights.to(dirname(path)))

    def _show_tracked(self) -> list[str]:
        """Makes the denied files that git tracks look unchanged to git, and returns them.

        A file is shown as the index has it, since what the user has written there since may be a real secret.
        """
        denied = self._denied_in_workspace()
        blobs = read_index(denied, self._environment, with_filtered=True)
        self._in_index, real_folder = set(blobs), cache(self._disk.resolve)
        files = [it for it in sorted(blobs) if _is_a_plain_file(it) and real_folder(dirname(it)) == dirname(it)]
        changed = {path for path in files if not blobs[path].is_content_of(path)}
        comparable = read_index(changed, self._environment, with_filtered=False)
        self._edited = sorted(it for it in comparable if self._rights.to(it, is_committed=True) != Right.NONE)
        shown = []
        for path in files:
            committed_right = self._rights.to(path, is_committed=True)
            if self._right_to(path) != Right.NONE:
                self._places[path] = Place(max(Right.READ, committed_right), is_folder=False)
            elif path in changed and path not in comparable:
                # Git must fail on a file that it can't compare. In an emptied folder, it would record a deletion.
                self._places[path] = Place(Right.NONE, is_folder=False, needed=path not in denied)
            elif path not in changed and committed_right != Right.NONE:
                self._places[path] = Place(committed_right, is_folder=False)
                shown.append(path)
            elif (content := self._indexed_content(path, comparable.get(path))) is not None:
                self._places[path] = Place(Right.READ, is_folder=False, substitute=self._substitute(path, content))
                shown.append(path)
        return shown

    def _indexed_content(self, path: str, if_changed: Blob | None) -> bytes | None:
        return if_changed.content(self._environment) if if_changed else Path(path).read_bytes()

    def _show_with_stand_ins(self) -> list[str]:
        """Other projects' files come last, so that a secret which the workspace has too counts as its own."""
        denied = {path for path, it in self._places.items() if it.right == Right.NONE and not it.is_folder}
        denied -= self._in_index
        denied -= self._keep_stand_ins_out_of_commits(denied)
        shown = []
        for path in sorted(denied, key=lambda it: (self._secret_files.is_another_projects(it), it)):
            if copy := self._secret_files.copy_of(path, self._denied_through.get(path)):
                self._places[path] = Place(Right.READ, is_folder=False, substitute=copy)
                self._secret_files.mark_shown(path)
                shown.append(path)
        self._to_ignore = [path for path in shown if self._may_be_committed(path)]
        return [path for path in shown if not self._secret_files.is_another_projects(path)]

    def _show_git_configs(self, read_by_git: Iterable[str], found: Iterable[str]) -> None:
        """One that the session may write stays as it is, since a copy would take that right away."""
        git_folders = [os.path.realpath(folder) for folder in git_folders_of(self._policy.places)]
        named = (path for path in self._places if path.endswith(CONFIG_NAMES))
        own = {*read_by_git, *(path for path in named if any(is_config_file(path, it) for it in git_folders))}
        others = {f"{path}/config" for path in found if path.endswith("/.git")}
        others |= {f"{folder}/.git/config" for folder in self._secret_files.neighbours}
        for path in (*own, *others - own):
            if copy := self._secret_files.copy_of_git_config(path, self._is_only_readable, is_own=path in own):
                self._places[path] = Place(Right.READ, is_folder=False, substitute=copy)

    def _is_only_readable(self, path: str) -> bool:
        return self._means.mounts and self._disk.resolve(path) == path and self._right_to(path) == Right.READ

    def _keep_stand_ins_out_of_commits(self, denied: set[str]) -> set[str]:
        """Returns the files that another repository tracks, such as one of dotfiles. An edited one stays masked."""
        elsewhere = filter(self._may_be_committed, denied.difference(self._denied_in_workspace()))
        blobs = read_index(elsewhere, self._environment, with_filtered=True)
        for path in (path for path, blob in blobs.items() if blob.is_content_of(path)):
            link = self._denied_through.get(path, path)
            right = min(self._rights.to(it, is_committed=True) for it in (path, link))
            self._places[path] = self._places[path]._replace(right=right)
        return set(blobs)

    def _may_be_committed(self, path: str) -> bool:
        return self._rights.to(dirname(path)) == Right.WRITE

    def _may_be_denied_if_made(self, path: str) -> bool:
        return not self._disk.exists(path) and self._rights.may_deny(path)

    def _right_to(self, path: str) -> Right:
        return self._places[path].right if path in self._places else self._rights.to(path)

    def _denied_in_workspace(self) -> list[str]:
        folders = searched_folders(places_of(self._policy))
        denied = (path for path, place in self._places.items() if place.right == Right.NONE)
        return sorted(path for path in denied if any(is_within(path, folder) for folder in folders))

    def _reachable_sockets(self) -> list[str]:
        """The outside sockets that may be dialled. Where Landlock can't refuse the others, they are masked.

        A socket takes connections even on a read-only mount, and the server behind it runs outside.
        """
        named = admitted_sockets(self._policy, self._environment)
        admitted = list(filter(os.path.exists, map(os.path.realpath, named)))
        bound = outside_sockets()
        reachable = [*admitted, *filter(self._is_own, bound)]
        if self._means.mounts and not self._means.refuses_sockets:
            masked = (it for path in bound if path not in reachable for it in (path, *self._second_paths.of(path)))
            self._places |= {path: Place(Right.NONE, is_folder=False) for path in masked}
        return reachable

    def _is_own(self, path: str) -> bool:
        return is_within(path, self._policy.workspace) or is_within(path, os.path.realpath(self._folder))

    def _show_barry(self) -> None:
        """Barry's clients and tools run inside, whatever a rule says of the folders that they are in."""
        bags = (folder for bag in self._policy.bags for folder in (bag.folder, bag.environment) if folder)
        for path in map(os.path.realpath, (str(INSTALLATION), sys.prefix, sys.base_prefix, str(self._folder), *bags)):
            if os.path.isdir(path):
                self._places[path] = Place(max(self._rights.to(path), Right.READ), is_folder=True, needed=True)

    def _copy_in(self) -> None:
        """Gives the session throwaway copies of the files that it must own or rewrite."""
        includes = _ssh_includes() if self._means.mounts else []
        for path in map(os.path.realpath, (*(copy.path for copy in self._sandbox_needs.copied), *includes)):
            with suppress(OSError):
                if self._rights.to(path) != Right.NONE:
                    substitute = self._substitute(path, Path(path).read_bytes())
                    self._places[path] = Place(Right.WRITE, is_folder=False, substitute=substitute)

    def _copy_system_bundle(self) -> None:
        """The session's certificate authority is added to the copy once it has been made."""
        bundle = system_bundle() if self._means.mounts else None
        if bundle and self._right_to(path := os.path.realpath(bundle)) == Right.READ:
            copy = shutil.copyfile(path, self._folder / SYSTEM_BUNDLE_COPY)
            self._places[path] = Place(Right.READ, is_folder=False, substitute=str(copy))

    def _replace_gnupg_home(self) -> None:
        if not (gnupg := self._gnupg):
            return
        if not self._means.mounts:  # GNUPGHOME names the copy instead
            self._places[os.path.realpath(gnupg.copy)] = Place(Right.WRITE, is_folder=True, needed=True)
            return
        self._places = {path: place for path, place in self._places.items() if not is_within(path, gnupg.home)}
        self._places[gnupg.home] = Place(Right.WRITE, is_folder=True, needed=True, substitute=gnupg.copy)
        self._links |= gnupg.links

    def _substitute(self, original: str, content: bytes) -> str:
        path = self._folder / f"substitute-{next(self._serials)}"
        path.unlink(missing_ok=True)  # a start that failed may have left it, read-only
        path.write_bytes(content)
        shutil.copymode(original, path)
        return str(path)


def _is_a_plain_file(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.lstat(path).st_mode)
    return False


def _ssh_includes() -> list[str]:
    """In a user namespace root's files seem to be nobody's, and ssh then refuses to include them."""
    return glob("/etc/ssh/ssh_config.d/*.conf") if os.geteuid() else []
