"""`barry doctor --harnesses`: runs the self-test of each installed harness against a scripted model."""

import shutil
import signal
import sys
from collections.abc import Collection
from typing import Any

from barry.cli.shared import options
from barry.cli.shared.output import FAILED, echo, notice, show_json, show_table
from barry.harnesses import registry
from barry.harnesses.registry import adapter_for
from barry.home import Home
from barry.launch.versions import keep_result
from barry.manifests.harnesses import installed
from barry.protocol.messages import Refusal
from barry.selftest.checks import POINTS, ScratchHome, SelfTestReport, missing_points, open_scratch_home


async def self_test_harnesses() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):  # treated as Ctrl-C, so that the scratch daemon is stopped
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    missing = missing_points()
    for point, problem in missing.items():
        notice(f"The {point} can't be tested: {problem}")
    async with open_scratch_home() as home:
        rows = [row for id in installed() if (row := await _self_test(home, id, missing))]
    if options.current().json:
        show_json(rows)
    else:
        columns = ("harness", "version", *POINTS)
        show_table(columns, ([row[name] for name in columns] for row in rows), if_empty="No harness is on your PATH.")
        for row in (row for row in rows if row["note"]):
            echo(f"{row['harness']}: {row['note']}", label=row["status"])
    return FAILED if not rows or any(row["status"] == "problem" for row in rows) else 0


async def _self_test(home: ScratchHome, harness: str, missing: Collection[str]) -> dict[str, Any] | None:
    """The harness's row of results, or None if the harness isn't installed. This machine lacks the `missing` points."""
    try:
        if not shutil.which((adapter := adapter_for(harness)).program):
            return None
        program = registry.find_harness(adapter)
    except Refusal as error:
        return _row(harness, None, SelfTestReport(), "problem", str(error))
    if not adapter.self_test:
        return _row(
            harness, program.version, SelfTestReport(), "warning", "unverified: a scripted model can't drive it."
        )
    notice(f"Testing {adapter.title}…")
    report = await home.run(harness, missing, with_users_settings=True)
    result = report.result(missing)
    if program.version != adapter.tested or sys.platform != "linux":  # no other launch looks for a result
        keep_result(Home.from_environment(), harness, program, result)
    if result.failed:
        advice = f"Don't rely on it. Barry is tested with version {adapter.tested}."
        note = f"the {' and the '.join(result.failed)} did not hold. {advice}"
        return _row(harness, program.version, report, "problem", note)
    return _row(harness, program.version, report, "problem" if result.problem else "ok", result.problem)


def _row(harness: str, version: str | None, report: SelfTestReport, status: str, note: str | None) -> dict[str, Any]:
    results = {point: getattr(report, point) for point in POINTS}
    return {"harness": harness, "version": version, **results, "status": status, "note": note}
