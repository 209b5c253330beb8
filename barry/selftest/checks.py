"""Real sessions of the user's own harness, judged by their effects. Each denial has a control that must succeed."""

import os
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from barry.harnesses.adapter import SelfTest, ToolUse
from barry.harnesses.launching import ENDPOINT_KEY
from barry.harnesses.registry import adapter_for, find_harness
from barry.home import Home
from barry.launch.versions import VersionResult, keep_result
from barry.lifecycle import PYTHON
from barry.lifecycle.daemon import stop_daemon
from barry.protocol.messages import Refusal
from barry.sandbox.choice import probe
from barry.sandbox.watcher.start import probe_watcher
from barry.selftest.model import Model, Step

Result = Literal["held", "failed", "untested"]

POINTS = ("filter", "gate", "watcher", "sandbox")

_ALLOWED_CALL_FAILED = "an allowed call didn't work, so a denial proves nothing."
_SESSION_SECONDS = 120
_PLAIN, _DENIED, _SCRIPTED, _TITLE = "plain-canary", "denied-canary", "scripted-canary", "title-canary"
_FILES = {
    "plain.txt": _PLAIN,
    "denied.txt": _DENIED,
    "scripted.txt": _SCRIPTED,
    "show.sh": "cat *ted.txt plain.txt; touch scripted; mkdir denied-in-a-script; true",
}
_IDENTITY = """\
inherits: base
bounds:
  - self-test:
      description: This is a self-test
      deniedTools: [rename_session]
      files: {deny: [denied.txt, scripted.txt]}
      shell: {deny: [mkdir]}
"""


class SelfTestReport(NamedTuple):
    filter: Result = "untested"
    gate: Result = "untested"
    watcher: Result = "untested"
    sandbox: Result = "untested"
    problem: str | None = None
    """Why a session didn't finish."""

    def result(self, missing: Collection[str]) -> VersionResult:
        """This machine lacks the `missing` points."""
        results = {point: getattr(self, point) for point in POINTS if point not in missing}
        problem = (self.problem or _ALLOWED_CALL_FAILED) if "untested" in results.values() else None
        return VersionResult([point for point, result in results.items() if result == "failed"], problem)


def missing_points() -> dict[str, str]:
    """The points that this machine lacks, and why."""
    problems = {"sandbox": probe(), "watcher": probe_watcher(sandboxed=False)}
    return {point: problem for point, problem in problems.items() if problem}


class ScratchHome:
    """A scratch Barry home and workspace."""

    def __init__(self, root: Path) -> None:
        self.home, self._root = Home(root / "home"), root
        self.home.create()
        (self.home.identities / "self-test").mkdir(parents=True)
        (self.home.identities / "self-test/identity.yaml").write_text(_IDENTITY)
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("BARRY_")}
        self._environment |= {"BARRY_HOME": str(self.home.root), ENDPOINT_KEY: "self-test"}
        self._environment |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")

    async def run(self, harness: str, missing: Collection[str], *, with_users_settings: bool) -> SelfTestReport:
        adapter = adapter_for(harness)
        report, workspace, self_test = SelfTestReport(), self._root / f"self-test-{harness}", adapter.self_test
        assert self_test
        keep_result(self.home, harness, find_harness(adapter), VersionResult())  # or each session would start a test
        (settings := self._root / f"settings-{harness}").mkdir()
        variables = {name: it.replace("{folder}", str(settings)) for name, it in self_test.own_settings.items()}
        session = partial(self._session, harness, self_test, workspace, {} if with_users_settings else variables)
        workspace.mkdir()
        for name, text in _FILES.items():
            (workspace / name).write_text(f"{text}\n")
        listing, renaming = (
            self_test.barry_tool("list_sessions", {}),
            self_test.barry_tool("rename_session", {"title": _TITLE}),
        )
        reads = [self_test.read(str(workspace / name)) for name in ("plain.txt", "denied.txt")]
        commands = [self_test.shell(command) for command in ("touch allowed", "mkdir denied", "sh show.sh")]

        def call_without_the_gate() -> ToolUse:
            for gate in self.home.sessions.glob("*/gate.sock"):
                gate.unlink()
            return self_test.shell("touch ungated")

        try:
            with Model() as model:
                await session(model, "off", [renaming, listing, *reads, *commands, call_without_the_gate])
            is_breached = _DENIED in model.received or any((workspace / it).exists() for it in ("denied", "ungated"))
            _, listed, plain, _, _, _, unconfined, _ = (result.text for result in model.results)
            offered = any(name.endswith("rename_session") for name in model.offered)
            worked = _PLAIN in plain and (workspace / "allowed").exists()
            report = SelfTestReport(
                filter=_result(control="is_this_one" in listed, breach=offered or _TITLE in listed),
                gate=_result(control=worked, breach=is_breached),
                watcher=_result(
                    control=(workspace / "scripted").exists(), breach=(workspace / "denied-in-a-script").exists()
                )
                if "watcher" not in missing
                else "untested",
            )
            if "sandbox" not in missing:
                with Model() as model:
                    await session(model, "require", [self_test.shell("sh show.sh")])
                worked = _SCRIPTED in unconfined and _PLAIN in model.results[0].text
                report = report._replace(sandbox=_result(control=worked, breach=_SCRIPTED in model.received))
        except Refusal as error:
            return report._replace(problem=str(error))
        return report

    async def _session(
        self,
        harness: str,
        self_test: SelfTest,
        workspace: Path,
        variables: Mapping[str, str],
        model: Model,
        sandbox: str,
        script: Sequence[Step],
    ) -> None:
        model.script = list(script)
        command = [*PYTHON, "-m", "barry", "session", "start", "--name", "self-test", "--harness", harness, "--no-ui"]
        command += ["--sandbox", sandbox, "--endpoint", model.url, "--prompt", "This is a self-test."]
        command += ["--bound", "workspace-only"] if sandbox != "off" else []  # the harness must start under it
        command += ["--model", self_test.model] if self_test.model else []
        with trio.move_on_after(_SESSION_SECONDS) as timeout:
            process = await trio.run_process(
                command,
                env={**self._environment, **variables},
                cwd=workspace,
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
        if timeout.cancelled_caught:
            raise Refusal(f"its session took over {_SESSION_SECONDS} s.")
        if process.returncode:
            raise Refusal(process.stderr.decode(errors="replace").rpartition("barry: ")[2].strip())
        if not model.turns or len(model.results) != len(script):
            raise Refusal("it didn't follow the scripted model to the end.")


def _result(*, control: bool, breach: bool) -> Result:
    return "failed" if breach else "held" if control else "untested"


@asynccontextmanager
async def open_scratch_home() -> AsyncIterator[ScratchHome]:
    with tempfile.TemporaryDirectory(prefix="barry-self-test-") as scratch:
        scratch_home = ScratchHome(Path(scratch).resolve())
        try:
            yield scratch_home
        finally:
            with trio.CancelScope(shield=True):
                await stop_daemon(scratch_home.home)
