"""Decides whether a harness's version is safe by the self-test, which runs once for each version.

The version that Barry's own tests run has passed that test already, on Linux.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from barry.harnesses.adapter import Adapter
from barry.harnesses.registry import InstalledHarness
from barry.home import Home, write_atomically
from barry.lifecycle import PYTHON
from barry.protocol.messages import Refusal
from barry.wording import listed


class VersionResult(msgspec.Struct):
    failed: list[str] = []
    """The enforcement points that did not hold."""
    problem: str | None = None
    """Why the test proved nothing. Such a result isn't kept."""


def kept_result(home: Home, harness: str, program: InstalledHarness) -> VersionResult | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(_result_file(home, harness, program).read_bytes(), type=VersionResult)
    return None


def keep_result(home: Home, harness: str, program: InstalledHarness, result: VersionResult) -> None:
    if result.failed or not result.problem:
        home.create()
        home.self_tests.mkdir(exist_ok=True)
        write_atomically(_result_file(home, harness, program), msgspec.json.encode(result))


async def require_passed(
    home: Home,
    harness: str,
    adapter: Adapter,
    program: InstalledHarness,
    show_notice: Callable[[str], None] | None,
    *,
    is_tried_here: bool,
) -> None:
    """Raises `Refusal`. `is_tried_here`: Barry's own tests run on this platform."""
    if not adapter.self_test or not adapter.tested or (program.version == adapter.tested and is_tried_here):
        return
    name = f"{adapter.title} {program.version or '(which gives no version)'}"
    if not (result := kept_result(home, harness, program)):
        if show_notice:
            show_notice(
                f"{name} is new to Barry here, which is testing once that its limits hold there. No tokens are used."
            )
        result = await _test_once(home, harness, program)
    remedy = f"Install another version, such as {adapter.tested}, or test it again with `barry doctor --harnesses`."
    if program.version == adapter.tested:
        remedy = "Test it again with `barry doctor --harnesses`, or do without the sandbox by `--sandbox off`."
    if result.failed:
        raise Refusal(f"{name} failed Barry's self-test: {listed(result.failed)} did not hold. {remedy}")
    if result.problem:
        raise Refusal(f"{name} did not finish Barry's self-test ({result.problem.rstrip('.')}). {remedy}")


async def _test_once(home: Home, harness: str, program: InstalledHarness) -> VersionResult:
    """Of the sessions that start together, one runs the test and the others wait for it."""
    home.self_tests.mkdir(exist_ok=True)
    with (home.self_tests / f"{harness}.lock").open("w") as lock:
        await trio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)
        if result := kept_result(home, harness, program):
            return result
        path = os.pathsep.join((os.path.dirname(program.path), os.environ.get("PATH", os.defpath)))
        done = await trio.run_process(
            [*PYTHON, "-m", "barry.selftest", harness],
            env=os.environ | {"PATH": path},
            capture_stdout=True,
            check=False,
        )
        result = VersionResult(problem="the test itself failed")
        with suppress(ValueError):
            result = msgspec.json.decode(done.stdout, type=VersionResult)
        keep_result(home, harness, program, result)
        return result


def _result_file(home: Home, harness: str, program: InstalledHarness) -> Path:
    """A new Barry launches a harness in its own way, so it tests again. With no version, a new file counts as one."""
    from importlib.metadata import version  # slow to import, and most launches have no need of it

    status = os.stat(program.path)
    edition = (version("barry-agent"), program.version or (status.st_size, status.st_mtime_ns))
    return home.self_tests / f"{harness}-{hashlib.sha256(repr(edition).encode()).hexdigest()[:16]}.json"
