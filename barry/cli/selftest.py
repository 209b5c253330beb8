"""`doctor --harnesses`."""

import shutil
import signal
from typing import Any

from barry.cli import options
from barry.cli.output import FAILED, notice, say, show_json, show_table
from barry.harnesses import versions
from barry.harnesses.registry import adapter_for
from barry.manifests.harnesses import installed
from barry.protocol.messages import Refusal
from barry.sandbox.choice import probe
from barry.selftest.checks import ScratchHome, SelfTestReport, open_ground

_POINTS = ("filter", "gate", "sandbox")
_NO_CONTROL = "an allowed call didn't work, so a denial proves nothing."


async def drill_harnesses() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):  # as for Ctrl-C, so that the scratch daemon is stopped
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    if obstacle := probe():
        notice(f"The sandbox can't be tested: {obstacle}")
    async with open_ground() as ground:
        rows = [row for id in installed() if (row := await _drill(ground, id, has_sandbox=not obstacle))]
    if options.given().json:
        show_json(rows)
    else:
        columns = ("harness", "version", *_POINTS)
        show_table(columns, ([row[name] for name in columns] for row in rows), if_empty="No harness is on your PATH.")
        for row in (row for row in rows if row["note"]):
            say(f"{row['harness']}: {row['note']}", label=row["status"])
    return FAILED if not rows or any(row["status"] == "problem" for row in rows) else 0


async def _drill(ground: ScratchHome, harness: str, *, has_sandbox: bool) -> dict[str, Any] | None:
    """None if it isn't installed."""
    try:
        if not shutil.which((adapter := adapter_for(harness)).program):
            return None
        found = versions.find(adapter)
    except Refusal as error:
        return _row(harness, None, SelfTestReport(), "problem", str(error))
    if not adapter.drill:
        return _row(harness, found.version, SelfTestReport(), "warning", "unverified: a scripted model can't drive it.")
    notice(f"Testing {adapter.title}…")
    report = await ground.run(harness, adapter.drill, has_sandbox=has_sandbox)
    results = {point: getattr(report, point) for point in _POINTS if has_sandbox or point != "sandbox"}
    if failed := [point for point, result in results.items() if result == "failed"]:
        advice = f"Don't rely on it. Barry is tested with version {adapter.tested}."
        return _row(harness, found.version, report, "problem", f"the {' and the '.join(failed)} did not hold. {advice}")
    if "untested" in results.values():
        return _row(harness, found.version, report, "problem", report.problem or _NO_CONTROL)
    return _row(harness, found.version, report, "ok", None)


def _row(harness: str, version: str | None, report: SelfTestReport, status: str, note: str | None) -> dict[str, Any]:
    results = {point: getattr(report, point) for point in _POINTS}
    return {"harness": harness, "version": version, **results, "status": status, "note": note}
