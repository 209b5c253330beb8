"""Puts the real logins back into a git configuration that a session has edited in its copy with stand-ins."""

import re

from barry.policy.git_settings import parse_config

_WORD = re.compile(rb"[A-Za-z0-9]{6,}")


def with_real_logins(edited: bytes, shown: bytes, real: bytes) -> bytes:
    """Only a setting that is unchanged gets its login back, so that none can be sent to another host.

    `shown` is the copy of `real`, line for line. Raises `ValueError` with the objection.
    """
    shown_lines, real_lines = shown.split(b"\n"), real.split(b"\n")
    if len(shown_lines) != len(real_lines):
        raise ValueError("it has just been changed from outside")
    originals = dict(zip(shown_lines, real_lines, strict=True))
    restored = b"\n".join(originals.get(line, line) for line in edited.split(b"\n"))
    stand_ins = set(_WORD.findall(shown)).difference(_WORD.findall(real))
    with_logins = set(parse_config(restored)).difference(parse_config(edited))
    known = {(it.key, it.value) for it in parse_config(real)}
    if any(word in restored for word in stand_ins) or any((it.key, it.value) not in known for it in with_logins):
        raise ValueError("the changed setting holds a stand-in for a login, which would replace the real one")
    return restored
