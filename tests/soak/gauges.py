"""The memory and descriptors of the daemon's own processes, read at rest, so that any two readings can be compared."""

from typing import NamedTuple

import psutil
import trio

from protocol.daemon import GetStatus

_SPARE_DESCRIPTORS = 2  # the lines to free keepers
_SPARE_MIB = 6  # SQLite's caches take 2 MiB each as they fill


class Reading(NamedTuple):
    pid: int
    descriptors: int
    mib: float


async def read(daemon):
    """By the first service in each process. The least of several, taken between runs, leaves out what only passes."""
    services = (await daemon.ask(GetStatus())).services
    processes = {it.pid: (it.name, psutil.Process(it.pid)) for it in reversed(services)}
    processes[daemon.process().pid] = "the daemon", daemon.process()
    samples = {name: [] for name, _ in processes.values()}
    while len(samples["the daemon"]) < 10:
        await trio.sleep(0.03)
        taken = {name: Reading(it.pid, it.num_fds(), it.memory_info().rss / 2**20) for name, it in processes.values()}
        for name in taken if not any(daemon.home.tasks.glob("*")) else ():
            samples[name].append(taken[name])
    return {name: Reading(*map(min, zip(*readings, strict=True))) for name, readings in samples.items()}


def growth(before, after):
    """Memory counts only within one life of a process."""
    for name, now in after.items():
        was = before[name]
        if now.descriptors > was.descriptors + _SPARE_DESCRIPTORS:
            yield f"{name} went from {was.descriptors} descriptors to {now.descriptors}"
        if now.pid == was.pid and now.mib > was.mib + _SPARE_MIB:
            yield f"{name} went from {was.mib:.1f} MiB to {now.mib:.1f}"


def in_words(readings):
    every = readings.values()
    return f"{sum(it.mib for it in every):.1f} MiB and {sum(it.descriptors for it in every)} descriptors"
