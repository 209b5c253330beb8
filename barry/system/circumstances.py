"""What the kernel lets a process see and do, apart from its files: its user, namespaces, filters and limits."""

import os
import re
from contextlib import suppress

_NAMESPACES = ("user", "mnt", "net", "pid", "ipc", "uts", "cgroup")
_STATUS = re.compile(rb"(?m)^(?:Uid|Gid|Groups|Cap\w+|NoNewPrivs|Seccomp\w*):.*")


def circumstances_of(pid: int | str = "self") -> bytes:
    """Equal for two Linux processes if either could do the other's work. Raises `OSError`."""

    def read(name: str) -> bytes:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()

    root = os.stat(f"/proc/{pid}/root")
    parts = [b"%d %d" % (root.st_dev, root.st_ino), *_STATUS.findall(read("status"))]
    parts += [os.readlink(f"/proc/{pid}/ns/{name}".encode()) for name in _NAMESPACES]
    parts += [line for line in read("limits").splitlines() if b"open files" not in line]  # the daemon raises that one
    with suppress(OSError):  # only with AppArmor or SELinux
        parts.append(read("attr/current"))
    return b"\n".join(parts)
