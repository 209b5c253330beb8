"""The memory and descriptors of Barry's lasting processes, read at rest, so that any two readings can be compared."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import trio

from barry.protocol.daemon import GetStatus
from tests.soak.faults import OTHER_CHILDREN

_SPARE_DESCRIPTORS = 2  # the lines to free keepers
_SPARE_MIB = 6  # SQLite's caches take 2 MiB each as they fill
_LASTING = ("a bag's host", "a host with a store", "the fork server")
_SAMPLES = 10


class Reading(NamedTuple):
    pid: int
    descriptors: int
    mib: float


def reading_of(process):
    """Leaves out one pidfd for each live child: trio has one for a child that it starts, and none for a first fork."""
    watched = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if "pidfd" in os.readlink(descriptor):
                about = Path(f"/proc/{process.pid}/fdinfo", descriptor.name).read_text()
                watched.update(re.findall(r"^Pid:\s+(\d+)", about, re.MULTILINE))
    return Reading(process.pid, process.num_fds() - len(watched), process.memory_info().rss / 2**20)


async def read(daemon):
    """By the first service in each process. The least of several, taken between runs, leaves out what only passes."""
    services = (await daemon.ask(GetStatus())).services
    names = {it.pid: it.name for it in reversed(services)} | {daemon.process().pid: "the daemon"}
    names |= {it.pid: name for name in _LASTING for it in daemon.children(OTHER_CHILDREN[name])}
    samples = []
    while len(samples) < _SAMPLES:
        await trio.sleep(0.03)
        if not any(daemon.home.tasks.glob("*")):
            samples.append([reading_of(psutil.Process(pid)) for pid in names])
    least = (Reading(*map(min, zip(*readings, strict=True))) for readings in zip(*samples, strict=True))
    return dict(zip(names.values(), least, strict=True))


def growth(before, after):
    """Memory counts only within one life of a process."""
    for name in before.keys() & after.keys():
        was, now = before[name], after[name]
        if now.descriptors > was.descriptors + _SPARE_DESCRIPTORS:
            yield f"{name} went from {was.descriptors} descriptors to {now.descriptors}"
        if now.pid == was.pid and now.mib > was.mib + _SPARE_MIB:
            yield f"{name} went from {was.mib:.1f} MiB to {now.mib:.1f}"


def in_words(readings):
    every, daemon = readings.values(), readings["the daemon"]
    return (
        f"{sum(it.mib for it in every):.1f} MiB and {sum(it.descriptors for it in every)} descriptors in "
        f"{len(every)} processes ({daemon.mib:.1f} and {daemon.descriptors} in the daemon)"
    )
