"""`barry doctor --harnesses`: runs the self-test of each installed harness against a scripted model."""

import shutil
import signal
from typing import Any

from barry.cli.shared import options
from barry.cli.shared.output import FAILED, echo, notice, show_json, show_table
from barry.harnesses import registry
from barry.harnesses.registry import adapter_for
from barry.manifests.harnesses import installed
from barry.protocol.messages import Refusal
from barry.sandbox.choice import probe
from barry.sandbox.watcher.start import probe_watcher
from barry.selftest.checks import ScratchHome, SelfTestReport, open_scratch_home

_POINTS = ("filter", "gate", "watcher", "sandbox")
_ALLOWED_CALL_FAILED = "an allowed call didn't work, so a denial proves nothing."


async def self_test_harnesses() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):  # treated as Ctrl-C, so that the scratch daemon is stopped
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    problems = {"sandbox": probe(), "watcher": probe_watcher(sandboxed=False)}
    missing = [point for point, problem in problems.items() if problem]
    for point in missing:
        notice(f"The {point} can't be tested: {problems[point]}")
    async with open_scratch_home() as home:
        rows = [row for id in installed() if (row := await _self_test(home, id, missing))]
    if options.current().json:
        show_json(rows)
    else:
        columns = ("harness", "version", *_POINTS)
        show_table(columns, ([row[name] for name in columns] for row in rows), if_empty="No harness is on your PATH.")
        for row in (row for row in rows if row["note"]):
            echo(f"{row['harness']}: {row['note']}", label=row["status"])
    return FAILED if not rows or any(row["status"] == "problem" for row in rows) else 0


async def _self_test(home: ScratchHome, harness: str, missing: list[str]) -> dict[str, Any] | None:
    """The harness's row of results, or None if the harness isn't installed. This machine lacks the `missing` points."""
    try:
        if not shutil.which((adapter := adapter_for(harness)).program):
            return None
        version = registry.find_harness(adapter).version
    except Refusal as error:
        return _row(harness, None, SelfTestReport(), "problem", str(error))
    if not adapter.self_test:
        return _row(harness, version, SelfTestReport(), "warning", "unverified: a scripted model can't drive it.")
    notice(f"Testing {adapter.title}…")
    report = await home.run(
        harness, adapter.self_test, has_sandbox="sandbox" not in missing, has_watcher="watcher" not in missing
    )
    results = {point: getattr(report, point) for point in _POINTS if point not in missing}
    if failed := [point for point, result in results.items() if result == "failed"]:
        advice = f"Don't rely on it. Barry is tested with version {adapter.tested}."
        return _row(harness, version, report, "problem", f"the {' and the '.join(failed)} did not hold. {advice}")
    if "untested" in results.values():
        return _row(harness, version, report, "problem", report.problem or _ALLOWED_CALL_FAILED)
    return _row(harness, version, report, "ok", None)


def _row(harness: str, version: str | None, report: SelfTestReport, status: str, note: str | None) -> dict[str, Any]:
    results = {point: getattr(report, point) for point in _POINTS}
    return {"harness": harness, "version": version, **results, "status": status, "note": note}
