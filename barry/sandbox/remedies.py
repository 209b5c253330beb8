"""The commands that enable bubblewrap on this kind of machine."""

from contextlib import suppress
from pathlib import Path

INSTALL = "Install bubblewrap, as with `sudo apt install bubblewrap`."

_APPARMOR = """\
AppArmor keeps user namespaces from bubblewrap. To give it them, run:
  echo 'profile barry-bwrap {bwrap} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/barry-bwrap
  sudo apparmor_parser -r /etc/apparmor.d/barry-bwrap"""
_DOCKER = """\
Docker keeps user namespaces from this container. Start it with:
  docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined ..."""
_PODMAN = """\
Podman keeps bubblewrap from mounting /proc in this container. Start it with:
  podman run --security-opt unmask=ALL --security-opt label=disable ..."""
_SYSCTL = """\
This system has switched user namespaces off. To switch them on, run:
  echo '{setting}' | sudo tee /etc/sysctl.d/60-user-namespaces.conf
  sudo sysctl --system"""
_UNKNOWN = "Something keeps user namespaces from bubblewrap, such as a container's or a service's seccomp profile."

# A file, what it holds if it is the cause (None for anything), and the remedy. A container's own cause comes first.
_CAUSES = (
    ("run/.containerenv", None, _PODMAN),
    (".dockerenv", None, _DOCKER),
    ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", _APPARMOR),
    ("proc/sys/kernel/unprivileged_userns_clone", "0", _SYSCTL.format(setting="kernel.unprivileged_userns_clone=1")),
    ("proc/sys/user/max_user_namespaces", "0", _SYSCTL.format(setting="user.max_user_namespaces=15000")),
)


def for_refused_namespaces(bwrap: str, root: Path = Path("/")) -> str:
    """`bwrap` is the program's real path."""
    found = []
    for name, value, remedy in _CAUSES:
        with suppress(OSError):
            if (root / name).exists() and (value is None or (root / name).read_text().strip() == value):
                found.append(remedy.format(bwrap=bwrap))
    return "\n".join(found) or _UNKNOWN
