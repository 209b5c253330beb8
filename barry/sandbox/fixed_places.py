"""The places that a sandbox covers, shows or makes whatever its rules match."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os.path import dirname
from typing import NamedTuple

from barry.harnesses.adapter import SandboxNeeds
from barry.policy.patterns import places_of, working_folders
from barry.protocol.policy import Policy
from barry.sandbox.certificates import CERTIFICATE_VARIABLES
from barry.sandbox.gnupg import own_agent_sockets
from barry.sandbox.layout import Kind
from barry.sandbox.rights import Right, Rights
from barry.system.caches import missing_cache_folders
from barry.system.paths import ancestors, is_within

_PLAIN_FOLDER = re.compile(
    r"(?:\$\{workspace\}/)?(?P<inner>[^*?\[{\\~$/][^*?\[{\\]*)/\*\*"
    r"|~/(?P<own>[^*?\[{\\]+(?=/\*\*\Z|/\Z)|(?:[^*?\[{\\]*/)?[^*?\[{\\./]+)(?:/\*\*|/)?"  # with a dot, it may be a file
)
_SOCKET_FOLDERS = ("/tmp/.X11-unix", "/tmp/.ICE-unix", f"/tmp/tmux-{os.getuid()}")


class Means(NamedTuple):
    """What the kernel can do for this session."""

    mounts: bool
    refuses_sockets: bool
    """Whether it can refuse an outside socket that has no mask."""


def covered_folders(policy: Policy, environment: Mapping[str, str], means: Means) -> dict[str, Kind]:
    """Those with other programs' sockets, and Barry's."""
    runtime = ["/run", environment.get("XDG_RUNTIME_DIR") or "/run"] if means.mounts else []
    if means.mounts and not means.refuses_sockets:
        with suppress(OSError):
            os.mkdir(_SOCKET_FOLDERS[-1], 0o700)  # as tmux would, if it is started during the session
        runtime += _SOCKET_FOLDERS
    in_use = {*_temporary_folders(policy), os.path.realpath(policy.user_home), "/"}
    shared = set(map(os.path.realpath, runtime)) - in_use
    covered: dict[str, Kind] = {folder: "private" for folder in shared if not is_within(folder, policy.workspace)}
    for home in (*policy.places.get("barry-home", ()), os.path.join(policy.user_home, ".barry")):
        covered[os.path.realpath(home)] = "hidden"
    return {folder: kind for folder, kind in covered.items() if os.path.isdir(folder)}


def admitted_sockets(policy: Policy, environment: Mapping[str, str]) -> list[str]:
    agents = [environment.get("SSH_AUTH_SOCK"), *own_agent_sockets(policy, environment)]
    return [*filter(None, agents), *policy.sockets]


def needed_paths(
    policy: Policy, needs: SandboxNeeds, environment: Mapping[str, str], covered: Mapping[str, Kind]
) -> Iterator[str]:
    """The paths that the session can't work without, which may happen to be in a covered folder."""
    programs = [os.path.realpath(program) for program in needs.programs]
    yield from filter(None, [*admitted_sockets(policy, environment), "/etc/resolv.conf", *_temporary_folders(policy)])
    paths = [*working_folders(places_of(policy)), policy.user_home, *policy.places.get("git", ()), *needs.state]
    paths += [*programs, *map(dirname, programs), *needs.programs]
    paths += filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep))
    paths += filter(None, map(environment.get, CERTIFICATE_VARIABLES))
    for path in paths:
        cover = next((folder for folder in ancestors(os.path.realpath(path)) if folder in covered), None)
        if cover is None or covered[cover] == "private" or path == policy.workspace:
            yield path


def make_missing_folders(policy: Policy, needs: SandboxNeeds, environment: Mapping[str, str], rights: Rights) -> None:
    """A folder that may be written can't be made from inside if its parent may not."""
    rules = (rule.text for bound in policy.bounds for rule in bound.rules.get("files.writable", ()))
    named = (match for text in rules if (match := _PLAIN_FOLDER.fullmatch(text)))
    folders = [f"{policy.user_home}/{it['own']}" if it["own"] else f"{policy.workspace}/{it['inner']}" for it in named]
    if any("files.writable" in bound.rules for bound in policy.bounds):
        folders += missing_cache_folders(policy.user_home, policy.workspace, environment)
    for folder in map(os.path.normpath, (*folders, *needs.state)):
        if rights.to(folder) == Right.WRITE > rights.to(dirname(folder)):
            with suppress(OSError):
                os.makedirs(folder, exist_ok=True)


def _temporary_folders(policy: Policy) -> list[str]:
    return [os.path.realpath(folder) for folder in policy.places.get("tmp", ())]
