"""A layout as a Seatbelt profile, for `sandbox-exec`. Untested: it has never been run on macOS.

Seatbelt can't mount, so a path with a substitute keeps its content: it is denied if the substitute was there to hide
that, and read-only otherwise. Nor is there a network namespace, so the proxy listens on the host's loopback.
"""

from collections.abc import Iterator, Sequence

from barry.sandbox.layout import Layout, Mount

# These deny what would start a program outside the sandbox, or type into the user's shell.
_BASE_RULES = """(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny file-ioctl (ioctl-command TIOCSTI))
(deny signal)
(allow signal (target same-sandbox))
(deny network-outbound (remote unix-socket))"""
_SYSTEM_SOCKETS = ("/private/var/run/mDNSResponder", "/private/var/run/syslog")


def profile(layout: Layout, *, temporary: str, sockets: Sequence[str], ports: Sequence[int]) -> str:
    """The last rule that matches decides.

    `sockets` are the Unix sockets, or folders of them, that may be dialled, and `ports` the open loopback ports.
    """
    rules = [_BASE_RULES, *(rule for mount in layout.mounts for rule in _file_rules(mount))]
    rules += [f"(allow file-read* file-write* (subpath {_quoted(folder)}))" for folder in ("/dev", temporary)]
    rules += [f"(deny file-write-unlink (literal {_quoted(folder)}))" for folder in layout.pinned]
    if layout.proxied:
        rules.append('(deny network-outbound (remote ip "*:*"))')
        rules += [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports]
    # A DNS look-up can carry data out, so a proxied session doesn't get the system's resolver.
    reachable = (*sockets, temporary, *(() if layout.proxied else _SYSTEM_SOCKETS))
    rules += [f"(allow network-outbound (remote unix-socket (subpath {_quoted(path)})))" for path in reachable]
    return "\n".join(rules) + "\n"


def _file_rules(mount: Mount) -> Iterator[str]:
    shown = mount.kind in ("write", "read") and not (mount.substitute and mount.kind == "read")
    writable = mount.kind == "write" and not mount.substitute
    # Names and sizes stay visible, or no path through a hidden folder could be resolved.
    yield f"({'allow' if shown else 'deny'} file-read-data file-read-xattr (subpath {_quoted(mount.path)}))"
    yield f"({'allow' if writable else 'deny'} file-write* (subpath {_quoted(mount.path)}))"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
