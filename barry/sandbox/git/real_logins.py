"""Puts the real logins back into git's configurations, where a session has seen them in a copy with stand-ins.

A login goes back only where it leads to the same host as before. In each function `shown` is the copy of `real`, line
for line, and `ValueError` says why the logins can't be put back.
"""

import glob
import os
import re

from barry.policy.git_settings import parse_config

_WORD = re.compile(rb"[A-Za-z0-9]{6,}")
_URL_SETTING = re.compile(rb'(?P<key>[ \t]*(?i:url|pushurl)[ \t]*=[ \t]*"?)(?P<login>https?://(?=[^\s/@]*+@)[^\s/]++/)')


def with_real_logins(edited: bytes, shown: bytes, real: bytes) -> bytes:
    shown_lines, real_lines = shown.split(b"\n"), real.split(b"\n")
    if len(shown_lines) != len(real_lines):
        raise ValueError("it has just been changed from outside")
    lines = dict(zip(shown_lines, real_lines, strict=True))
    urls = [(_URL_SETTING.match(it), _URL_SETTING.match(lines[it])) for it in lines]
    logins = {seen["login"]: original["login"] for seen, original in urls if seen and original}

    def restore(line: bytes) -> bytes:
        if line not in lines and (url := _URL_SETTING.match(line)):
            return url["key"] + logins.get(url["login"], url["login"]) + line[url.end() :]
        return lines.get(line, line)

    restored = b"\n".join(map(restore, edited.split(b"\n")))
    stand_ins = set(_WORD.findall(shown)).difference(_WORD.findall(real))
    # A line that continues another would put its login into that one's value.
    known, starts = {(it.key, it.value) for it in parse_config(real)}, tuple(map(os.fsdecode, logins.values()))
    changed = set(parse_config(restored)).difference(parse_config(edited))
    is_moved = any((it.key, it.value) not in known and not it.value.startswith(starts) for it in changed)
    if is_moved or any(word in restored for word in stand_ins):
        raise ValueError("the changed setting holds a stand-in for a login, which is not for that address")
    return restored


def restore_in_submodules(git_folder: str, shown: bytes, real: bytes) -> None:
    """Follows no link, since a session has made these files."""
    tops = (f"{git_folder}/modules", *glob.glob(f"{glob.escape(git_folder)}/worktrees/*/modules"))
    for folder, subfolders, names in (it for top in tops if os.path.realpath(top) == top for it in os.walk(top)):
        if "HEAD" in names and "config" in names:
            subfolders[:] = [name for name in subfolders if name == "modules"]
            with open(os.open(f"{folder}/config", os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "r+b") as file:
                content = file.read()
                restored = with_real_logins(content, shown, real)
                if restored != content and os.fstat(file.fileno()).st_nlink == 1:
                    file.seek(0)
                    file.write(restored)
                    file.truncate()
