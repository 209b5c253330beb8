"""Makes a `Call` from a `Probe`, such as that of `barry policy check`, and sums a `Call` up as text."""

import shlex

from msgspec.structs import replace

from barry.policy import tools
from barry.policy.hosts import url_destination
from barry.protocol.policy import Call, FileUse
from barry.protocol.resolver import Probe

_SUBJECT_LENGTH = 500


def call_from_probe(probe: Probe) -> Call:
    """The call that the usual shell, file or fetch tool would make for the probe's command, path or URL."""
    if probe.shell is not None:
        return Call(tool=tools.SHELL, commands=(probe.shell,))
    if probe.read is not None:
        return Call(tool=tools.READ, files=(FileUse(probe.read, "read"),))
    if probe.write is not None:
        return Call(tool=tools.WRITE, files=(FileUse(probe.write, "write"),))
    if probe.url is not None and probe.address:
        return Call(tool=tools.FETCH, network=(replace(url_destination(probe.url), address=probe.address),))
    if probe.url is not None:
        return Call(tool=tools.FETCH, urls=(probe.url,))
    if probe.send is not None:
        return Call(network=(url_destination(probe.send, writes=True),))
    raise ValueError("a tool's call can only be made from the tool's description")


def parts_of(call: Call) -> list[str]:
    """The call's commands, paths and addresses."""
    if call.program:
        return [shlex.join(call.program.argv)]
    return [*call.commands, *(use.path for use in call.files), *call.urls, *(use.spelled for use in call.network)]


def subject_of(call: Call) -> str:
    """What a call is about, for a person who reads the audit. It may be cut, so no approval may rest on it."""
    text = " ".join(part[: _SUBJECT_LENGTH + 1] for part in parts_of(call)[:_SUBJECT_LENGTH])
    return text if len(text) <= _SUBJECT_LENGTH else text[:_SUBJECT_LENGTH] + "…"
