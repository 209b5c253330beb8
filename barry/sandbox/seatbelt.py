"""A layout as a Seatbelt profile, for `sandbox-exec`. Untested on macOS: the tests evaluate its rules themselves.

Seatbelt can't mount, so a path with a substitute keeps its content: it is denied if the substitute was there to hide
that, and is otherwise written in place. Nor is there a network namespace, so the proxy is on the host's loopback.

Of the rules for one operation the last match decides, but a rule for `file-read-data` beats any for `file-read*`. So
each rule that allows names the same operations as the rules that deny.
"""

import re
from collections.abc import Iterator, Sequence

from barry.sandbox.layout import Layout, Mount
from barry.system.paths import ancestors

_TIOCSTI = 2147578994  # by its number, since macOS 14 doesn't know the name
# These deny what would start a program outside the sandbox, or type into the user's shell.
_BASE_RULES = f"""(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny file-ioctl (ioctl-command {_TIOCSTI}))
(deny signal)
(allow signal (target same-sandbox))
(deny network-outbound (remote unix-socket))"""
_SYSTEM_SOCKETS = ("/private/var/run/mDNSResponder", "/private/var/run/syslog")
# Names and sizes stay visible, or no path through a hidden folder could be resolved.
_READ, _WRITE = "file-read-data file-read-xattr", "file-write*"
# What the system's own programs write whatever TMPDIR says: xcrun's cache, the Keychain's, and bash's here-documents.
_SYSTEM_SCRATCH = (r"^/private/var/folders/[^/]+/[^/]+/(T/xcrun_db|C/mds(/|$))", r"^/private(/var)?/tmp/sh-thd")
_HERE_DOCUMENT_FOLDER = "/private/var/tmp"  # bash asks whether it may write there before it tries


def profile(layout: Layout, *, sockets: Sequence[str], ports: Sequence[int]) -> str:
    """`sockets` are the Unix sockets, or folders of them, that may be dialled, and `ports` the open loopback ports."""
    rules = [_BASE_RULES, *(rule for mount in layout.mounts for rule in _file_rules(mount))]
    rules.append(f'(allow {_READ} {_WRITE} (subpath "/dev"))')
    rules += [f"(allow {_WRITE} (regex {_quoted(regex)}))" for regex in _SYSTEM_SCRATCH]
    rules.append(f"(allow file-write-data (literal {_quoted(_HERE_DOCUMENT_FOLDER)}))")
    # A rule stays with its path, so no folder above a protected path may be renamed.
    above = {folder for mount in layout.mounts if mount.kind != "write" for folder in ancestors(mount.path)}
    rules += [f"(deny file-write-unlink (literal {_quoted(folder)}))" for folder in sorted(above)]
    if layout.proxied:
        rules.append('(deny network-outbound (remote ip "*:*"))')
        rules += [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports]
    # A DNS look-up can carry data out, so a proxied session doesn't get the system's resolver.
    reachable = (*sockets, *(() if layout.proxied else _SYSTEM_SOCKETS))
    rules += [f"(allow network-outbound (remote unix-socket (subpath {_quoted(path)})))" for path in reachable]
    return "\n".join(rules) + "\n"


def _file_rules(mount: Mount) -> Iterator[str]:
    is_shown = mount.kind == "write" or (mount.kind == "read" and not mount.substitute)
    yield f"({'allow' if is_shown else 'deny'} {_READ} (subpath {_quoted(mount.path)}))"
    yield f"({'allow' if mount.kind == 'write' else 'deny'} {_WRITE} (subpath {_quoted(mount.path)}))"
    if mount.kind == "write" and mount.substitute:  # a harness saves such a file by way of others beside it
        literal = re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", mount.path)
        beside = _quoted(rf"^{literal}\.(tmp|lock|backup)")
        yield f"(allow {_READ} {_WRITE} (regex {beside}))"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
